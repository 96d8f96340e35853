// The two-level map. Its nodes are plain elements, which Dagre places; this draws their edges.

const map = byId("two-level");
const drawing = map.querySelector("svg");
const target = map.querySelector(".target");
const dimensions = [...map.querySelectorAll(".dimension")];
const isOpen = (dimension) => dimension.getAttribute("aria-expanded") === "true";
const listOf = (dimension) => byId(dimension.getAttribute("aria-controls"));
const sizeOf = (node) => Number(node.dataset.size);
const THICKEST = 9;

/** Each node's box, with the target at the right edge and the fine concepts at the left. */
function layOut(edges, width) {
  const nodes = [target, ...edges.map(({ from }) => from)];
  const conceptWidth = width * getComputedStyle(map).getPropertyValue("--concept-share");
  const ranksep = (width - conceptWidth - (dimensions[0]?.offsetWidth ?? 0) - target.offsetWidth) / 2;
  const onPaper = map.matches(".on-paper");
  const graph = new dagre.graphlib.Graph().setGraph({ rankdir: "RL", nodesep: onPaper ? 2 : 7, edgesep: 0, ranksep });
  const id = (node) => `node ${nodes.indexOf(node)}`;
  // A dimension and its last concept ask for room below them, which sets the next one apart.
  const room = (node) => (node.matches(".concept:last-child, .dimension") && !onPaper ? 14 : 0);
  for (const node of nodes) graph.setNode(id(node), { width: node.offsetWidth, height: node.offsetHeight + room(node) });
  for (const { from, to } of edges) graph.setEdge(id(to), id(from), {});
  dagre.layout(graph, { disableOptimalOrderHeuristic: true });
  const shift = width - graph.graph().width;
  const boxes = nodes.map((node) => {
    const { x, y } = graph.node(id(node));
    return [node, { x: x + shift, y: y - room(node) / 2, width: node.offsetWidth, height: node.offsetHeight }];
  });
  // Dagre sets the target beside the middle dimension, which in a long map is far from the strong ones.
  const [[, own], ...others] = boxes;
  const pulls = others.filter(([node]) => node.matches(".dimension"));
  const total = pulls.reduce((sum, [node]) => sum + sizeOf(node), 0);
  if (total) own.y = Math.max(pulls.reduce((sum, [node, { y }]) => sum + (y * sizeOf(node)) / total, 0), own.height / 2);
  return { boxes: new Map(boxes), height: graph.graph().height };
}

function path(route, thickness, ...classes) {
  const made = document.createElementNS(drawing.namespaceURI, "path");
  made.setAttribute("d", route);
  made.setAttribute("stroke-width", thickness);
  made.classList.add(...classes);
  return made;
}

/** The ends of an edge's curve. Edges into one node each have a lane. */
function endsOf({ from, to }, edges, boxes) {
  const [start, end] = [boxes.get(from), boxes.get(to)];
  const siblings = edges.filter((edge) => edge.to === to).map((edge) => edge.from);
  const lane = (siblings.indexOf(from) + 0.5) / siblings.length - 0.5;
  return [start.x + start.width / 2, start.y, end.x - end.width / 2, end.y + lane * (end.height - 10)];
}

function edgePaths(edges, boxes, width) {
  const [largestConcept, largestDimension] = [".concept:not(.rest, .numbers)", ".dimension"].map(
    (kind) => Math.max(...[...map.querySelectorAll(kind)].map(sizeOf)) || 1,
  );
  return edges.map(({ from, to }) => {
    const [x1, y1, x2, y2] = endsOf({ from, to }, edges, boxes);
    const middle = (x1 + x2) / 2;
    const strength = to === target ? sizeOf(from) / largestDimension : 0.6 * Math.min(sizeOf(from) / largestConcept, 1);
    const thickness = 1 + (width < 600 ? THICKEST / 2 : THICKEST) * strength;
    const kinds = [signName(Number(from.dataset.sign)), from.dataset.certainty];
    return path(`M${x1},${y1} C${middle},${y1} ${middle},${y2} ${x2},${y2}`, thickness, ...kinds);
  });
}

/** From one concept to a mark on the edge of the other, whose effect it scales. */
function productPaths(edges, boxes, width) {
  return data.products.map(([scaler, scaled], at) => {
    const [x1, y1, x2, y2] = endsOf({ from: dimensions[scaled], to: target }, edges, boxes);
    const [t, middle] = [0.3 + 0.18 * at, (x1 + x2) / 2];
    const x = (1 - t) ** 3 * x1 + 3 * t * (1 - t) * middle + t ** 3 * x2;
    const y = y1 + (y2 - y1) * t * t * (3 - 2 * t);
    Object.assign(byId(`product-mark-${at + 1}`).style, { left: `${(100 * x) / width}%`, top: `${y}px` });
    const start = boxes.get(dimensions[scaler]);
    const from = start.y + Math.sign(y - start.y) * (start.height / 2 - 5);
    return path(`M${start.x + start.width / 2},${from} Q${x},${from} ${x},${y}`, 1.6, "product");
  });
}

function associationPaths(boxes, width) {
  return data.pairs.map(([first, second, weight]) => {
    const [upper, lower] = [first, second].map((at) => boxes.get(dimensions[at]));
    const side = upper.x + upper.width / 2;
    const reach = side + width * (0.015 + 0.008 * (second - first));
    const [top, bottom] = [upper.y + upper.height / 2 - 6, lower.y - lower.height / 2 + 6];
    const arc = `M${side},${top} C${reach},${top} ${reach},${bottom} ${side},${bottom}`;
    const route = second - first === 1 ? `M${upper.x},${top} V${bottom}` : arc;
    return path(route, 1.5 + 1.5 * Math.abs(weight), signName(weight), "association");
  });
}

function draw() {
  const edges = dimensions.flatMap((dimension) => {
    listOf(dimension).hidden = !isOpen(dimension) && !map.matches(".on-paper");
    const concepts = [...listOf(dimension).children].filter((node) => node.offsetParent);
    return [{ from: dimension, to: target }, ...concepts.map((from) => ({ from, to: dimension }))];
  });
  const width = map.clientWidth;
  const { boxes, height } = layOut(edges, width);
  for (const [node, box] of boxes) {
    node.style.left = `${(100 * (box.x - box.width / 2)) / width}%`;
    node.style.top = `${box.y - box.height / 2}px`;
  }
  map.style.height = `${height}px`;
  drawing.setAttribute("viewBox", `0 0 ${width} ${height}`);
  drawing.setAttribute("preserveAspectRatio", "none");
  drawing.replaceChildren(...associationPaths(boxes, width), ...edgePaths(edges, boxes, width), ...productPaths(edges, boxes, width));
}

function setOpen(chosen, open) {
  for (const dimension of chosen) dimension.setAttribute("aria-expanded", open && !dimension.disabled);
  draw();
}

for (const dimension of dimensions) {
  dimension.addEventListener("click", () => {
    // The page scrolls with the button, so that it stays under the pointer.
    const before = dimension.getBoundingClientRect().top;
    setOpen([dimension], !isOpen(dimension));
    scrollBy(0, dimension.getBoundingClientRect().top - before);
  });
}
byId("open-all").addEventListener("click", () => setOpen(dimensions, true));
byId("close-all").addEventListener("click", () => setOpen(dimensions, false));
map.classList.add("placed");
whenResized(map, draw);

/** Paper has a layout of its own, which is measured before the browser makes its pages. */
function setOnPaper(onPaper) {
  map.classList.toggle("on-paper", onPaper);
  draw();
}
addEventListener("beforeprint", () => setOnPaper(true));
addEventListener("afterprint", () => setOnPaper(false));
matchMedia("print").addEventListener("change", ({ matches }) => setOnPaper(matches));
