// Connects the controls of a flat map's page.

const graph = new FlatGraph(byId("graph"), data.graph);
const scenario = new Scenario(data.map, share);

function edgeList(title, at, near, far) {
  const { weights } = data.map.edges;
  const own = weights.map((_, edge) => edge).filter((edge) => near[edge] === at);
  own.sort((a, b) => Math.abs(weights[b]) - Math.abs(weights[a]));
  const items = own.map((edge) =>
    element("li", "", element("b", signName(weights[edge]), signed(weights[edge])), " ", data.map.concepts[far[edge]]),
  );
  return element("div", "", element("h3", "", title), own.length ? element("ul", "", ...items) : "Nothing.");
}

function showGraph() {
  const [chosen, weakest] = [byId("chosen").value, byId("weakest").valueAsNumber];
  const shown = graph.show(chosen, weakest);
  byId("weakest-shown").value = fixed(weakest);
  const [at, { sources, targets }] = [Number(chosen), data.map.edges];
  const name = data.map.concepts[at];
  const lists = chosen ? [edgeList(`${name} influences`, at, sources, targets), edgeList("It is influenced by", at, targets, sources)] : [];
  const filters = [...(chosen ? [`of ${name}`] : []), ...(weakest ? [`of at least ${fixed(weakest)}`] : [])];
  const all = counted(data.map.edges.weights.length, "edge");
  byId("filtered").textContent = filters.length ? `Showing ${shown} of ${all}: only those ${filters.join(" and ")}.` : "";
  byId("neighbours").replaceChildren(...lists);
}

graph.cy.on("tap", ({ target }) => {
  const id = target === graph.cy ? "" : target.id();
  byId("chosen").value = id === byId("chosen").value ? "" : id;
  showGraph();
});
byId("chosen").addEventListener("change", showGraph);
byId("weakest").addEventListener("input", showGraph);
byId("zoom-in").addEventListener("click", () => graph.zoom(1.4));
byId("zoom-out").addEventListener("click", () => graph.zoom(1 / 1.4));
byId("fit").addEventListener("click", () => graph.fit());
whenResized(byId("graph"), () => {
  graph.fit();
  showGraph();
});
// A canvas keeps its width on paper, where a picture can shrink to fit.
addEventListener("beforeprint", () => (byId("graph-print").src = graph.cy.png({ full: true, scale: 2 })));

for (const id of SETTINGS) byId(id).addEventListener("change", () => scenario.run());
byId("saved")?.addEventListener("change", ({ target }) => {
  scenario.holdOnly((data.saved[target.value] ?? []).map(([at, state]) => [at, toUnits(at, state)]));
});
byId("find").addEventListener("input", ({ target }) => scenario.find(target.value));
byId("release").addEventListener("click", () => {
  if (byId("saved")) byId("saved").value = "";
  scenario.holdOnly([]);
});
for (const id of ["link", "command"]) byId(`copy-${id}`).addEventListener("click", ({ target }) => copy(byId(id), target));
byId("download").addEventListener("click", () => download("scenario.csv", csvOf(scenario)));

// A new link brings its own scenario. Moving between sections, or back to one, keeps the present one.
addEventListener("hashchange", () => (addressHasScenario() && !history.state?.seen ? openAddress(scenario) : share(scenario)));
const isNewLink = addressHasScenario() && !history.state?.seen;
openAddress(scenario);
if (isNewLink) byId("scenario").scrollIntoView();
