// The controls of a model's page, other than its map.

const cards = [...document.querySelectorAll(".measure")];
const sections = [...document.querySelectorAll("main details")];

function showClass() {
  const chosen = byId("class")?.selectedIndex ?? 0;
  document.querySelectorAll(".one-class").forEach((matrix, at) => matrix.classList.toggle("print-only", at !== chosen));
}

function showMatches() {
  if (!byId("find")) return;
  const words = byId("find").value.toLowerCase().split(/\s+/).filter(Boolean);
  const within = byId("within").value;
  const isAsked = within || words.length;
  const matches = (card) =>
    ["", card.dataset.within].includes(within) && words.every((word) => card.textContent.toLowerCase().includes(word));
  const found = new Set(cards.filter(matches));
  for (const card of cards) card.classList.toggle("print-only", !found.has(card));
  for (const group of document.querySelectorAll(".more")) {
    const any = [...group.querySelectorAll(".measure")].some((card) => found.has(card));
    group.classList.toggle("print-only", !any);
    if (isAsked) group.open = any;
  }
  byId("found").textContent = isAsked ? `${found.size} of ${cards.length} match` : "";
}

function search(within) {
  byId("find").value = "";
  byId("within").value = within;
  showMatches();
}

/** What a link leads to may be in a closed section, or hidden by a search. */
function reveal(address) {
  const wanted = byId(address.slice(1));
  if (!wanted) return;
  if (wanted.matches(".measure.print-only")) search("");
  wanted.closest("details")?.setAttribute("open", "");
}

byId("class")?.addEventListener("change", showClass);
byId("find")?.addEventListener("input", showMatches);
byId("within")?.addEventListener("change", showMatches);
for (const link of document.querySelectorAll("main a")) {
  link.addEventListener("click", () => (link.dataset.within ? search(link.dataset.within) : reveal(link.hash)));
}
// After Back, a browser may have filled the controls in without telling of a change.
addEventListener("pageshow", () => (showClass(), showMatches()));
reveal(location.hash);

const openedForPrint = [];
addEventListener("beforeprint", () => {
  openedForPrint.push(...sections.filter((each) => !each.open));
  for (const each of openedForPrint) each.open = true;
});
addEventListener("afterprint", () => {
  for (const each of openedForPrint.splice(0)) each.open = false;
});
