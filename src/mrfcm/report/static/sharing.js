// A scenario outside the page: in its address, as a command, and as a CSV file.

/** What follows the # of a link. Concepts go by name, so that a link outlives a new report. */
function fragmentOf({ held, choices, saved }) {
  const holds = [...held].map(([at, value]) => ["hold", `${saved.concepts[at]}=${value}`]);
  return new URLSearchParams([...holds, ...Object.entries(choices).filter(([, name]) => name)]).toString();
}

const addressHasScenario = () => location.hash.includes("=");

/** Take the scenario in the address, and name any part of it that this map has no use for. */
function openAddress(scenario) {
  const [held, unknown] = [[], []];
  for (const id of SETTINGS) byId(id).value = "";
  if (byId("saved")) byId("saved").value = "";
  for (const [key, text] of new URLSearchParams(addressHasScenario() ? location.hash.slice(1) : "")) {
    const [, name, number] = /^(.*)=(.+)$/s.exec(text) ?? [];
    const at = scenario.saved.concepts.indexOf(name);
    if (key === "hold" && at >= 0 && at < scenario.saved.measured && Number.isFinite(Number(number))) {
      held.push([at, Number(number)]);
    } else if (SETTINGS.includes(key) && [...byId(key).options].some(({ value }) => value === text)) {
      byId(key).value = text;
    } else {
      unknown.push(text || key);
    }
  }
  scenario.holdOnly(held);
  byId("unknown").textContent = unknown.length ? `This map has no use for a part of the link: ${unknown.join("; ")}.` : "";
}

/** Keep the address, the link and the command in step with the scenario. */
function share(scenario) {
  const fragment = fragmentOf(scenario);
  const link = location.href.split("#")[0] + (fragment && `#${fragment}`);
  byId("link").value = link;
  byId("command").textContent = commandOf(scenario);
  byId("unknown").textContent = "";
  try {
    history.replaceState({ seen: true }, "", fragment || addressHasScenario() ? link : location.href);
  } catch {
    // A page in a preview pane has no address of its own. The command and the file still serve.
  }
}

const quoted = (word) => (/^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", `'"'"'`)}'`);

function commandOf({ held, choices, saved }) {
  const { file, options } = data.source;
  // The report's own options stand unless a choice replaces them, as a preset does its conventions.
  const chosen = { ...options, ...(choices.preset && { rule: null, "hold-drivers": null }) };
  for (const id of SETTINGS) if (choices[id]) chosen[id] = choices[id];
  if (chosen.preset && chosen.transfer === "trivalent" && (choices.transfer || !options.preset)) {
    return "# None: beside a preset, the shell reads trivalent as that tool does, which is sign here.";
  }
  const words = ["mrfcm", "simulate", file];
  for (const [at, value] of held) words.push("--clamp", `${saved.concepts[at]}=${value}`);
  if (scaling && held.size) words.push("--raw");
  for (const [name, value] of Object.entries(chosen)) {
    if (typeof value === "boolean") words.push(value ? "--hold-drivers" : "--update-drivers");
    else if (value !== null) words.push(`--${name}`, String(value));
  }
  return words.map(quoted).join(" ");
}

/** Every concept, in its units. A name that a spreadsheet would run as a formula is marked as text. */
function csvOf({ rows, saved }) {
  const formula = new RegExp(`^${data.formula}`);
  const text = (name) => `"${(formula.test(name) ? `'${name}` : name).replaceAll('"', '""')}"`;
  const lines = rows.map(({ at, from, to, change, held }) =>
    [text(saved.concepts[at]), held, toUnits(at, from), toUnits(at, to), change * spanOf(at)].join(","),
  );
  return ["\ufeffconcept,held,baseline,final,change", ...lines, ""].join("\r\n");
}

function download(name, text) {
  const href = URL.createObjectURL(new Blob([text], { type: "text/csv" }));
  Object.assign(document.createElement("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

/** Select what `node` shows, so that it can be copied by hand where the browser will not do it. */
async function copy(node, button) {
  if (node.select) node.select();
  else getSelection().selectAllChildren(node);
  const copied = await navigator.clipboard?.writeText(node.value ?? node.textContent).then(() => true, () => false);
  button.textContent = copied ? "Copied" : "Selected";
  setTimeout(() => (button.textContent = "Copy"), 1500);
}
