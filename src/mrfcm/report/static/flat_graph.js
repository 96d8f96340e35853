// The drawing of a flat map. Cytoscape draws it, at the places that report/layout.py chose.

const NARROW = 600;
const MOST_EDGES_LABELLED = 24;
const MOST_EDGES_IN_FULL = 60;

function graphStyle() {
  const signed = (item) => colour(signName(item.data("weight")));
  const styles = {
    node: {
      shape: "round-rectangle",
      "corner-radius": 6,
      "background-color": "white",
      "border-width": 1,
      "border-color": "#a9b3be",
      color: colour("ink"),
      "font-family": getComputedStyle(document.body).fontFamily,
      "font-size": 12,
      "line-height": 1.15,
      "text-valign": "center",
      "text-wrap": "wrap",
    },
    "node[label]": { label: "data(label)", width: "data(width)", height: "data(height)" },
    "node.leader": { "background-color": colour("ink"), "border-width": 0, color: "white" },
    "node.chosen": { "outline-width": 2, "outline-offset": 3, "outline-color": colour("ink") },
    "node.dimmed": { "text-opacity": 0.35, "border-opacity": 0.35, "background-opacity": 0.25 },
    edge: {
      "curve-style": "straight",
      width: (edge) => 0.7 + 3 * edge.data("strength"),
      "line-color": signed,
      "target-arrow-color": signed,
      "target-arrow-shape": (edge) => (edge.data("weight") > 0 ? "triangle" : "tee"),
      "arrow-scale": 0.9,
      opacity: 0.9,
      events: "no",
    },
    "edge[?bend]": { "curve-style": "unbundled-bezier", "edge-distances": "node-position", "control-point-distances": "data(bend)" },
    "edge:loop": { "curve-style": "bezier", "control-point-step-size": 45, "loop-direction": "0deg", "loop-sweep": "70deg" },
    "edge.unstable": { "line-style": "dashed" },
    "edge.faint": { opacity: 0.17 },
    "edge.hidden": { display: "none" },
    "edge.labelled": {
      label: "data(text)",
      color: signed,
      "font-size": 10,
      "text-background-color": "white",
      "text-background-opacity": 1,
      "text-background-padding": 1,
    },
  };
  return Object.entries(styles).map(([selector, style]) => ({ selector, style }));
}

function graphElements({ concepts, edges, unstable, leaders }) {
  const strongest = Math.max(...edges.weights.map(Math.abs));
  return [
    ...concepts.map((at, drawn) => ({ data: { id: `${at}` }, classes: leaders.includes(drawn) ? "leader" : "" })),
    ...edges.weights.map((weight, edge) => ({
      data: {
        id: `edge ${edge}`,
        source: `${concepts[edges.sources[edge]]}`,
        target: `${concepts[edges.targets[edge]]}`,
        weight,
        strength: Math.abs(weight) / strongest,
        text: signed(weight),
      },
      classes: unstable[edge] ? "unstable" : "",
    })),
  ];
}

class FlatGraph {
  constructor(container, graph) {
    Object.assign(this, { container, graph });
    this.cy = cytoscape({
      container,
      elements: graphElements(graph),
      style: graphStyle(),
      layout: { name: "preset" },
      // The wheel and a finger scroll the page, until the reader has zoomed in.
      userZoomingEnabled: false,
      boxSelectionEnabled: false,
      autounselectify: true,
      autoungrabify: matchMedia("(pointer: coarse)").matches,
    });
    // Cytoscape cancels the scrolling of any touch that it sees. A tap still reaches it, as a click.
    const pass = (event) => container.contains(event.target) && !this.cy.userPanningEnabled() && event.stopPropagation();
    for (const type of ["touchstart", "touchmove", "touchend"]) container.parentNode.addEventListener(type, pass, { capture: true, passive: true });
  }

  fit() {
    const { cy, container } = this;
    const placed = this.graph[container.clientWidth < NARROW ? "narrow" : "wide"];
    cy.nodes().forEach((node, at) => {
      node.data({ label: placed.labels[at], width: placed.width, height: placed.heights[at] });
      node.position({ x: placed.centres[at][0], y: placed.centres[at][1] });
    });
    cy.edges().forEach((edge, at) => void edge.data("bend", placed.bends[at]));
    const [{ w, h }, margin] = [cy.elements().boundingBox(), container.clientWidth < NARROW ? 2 : 14];
    this.fitted = Math.min((container.clientWidth - 2 * margin) / w, 1.15);
    container.style.height = `${Math.ceil(h * this.fitted) + 28}px`;
    cy.resize().zoom(this.fitted).center().userPanningEnabled(false);
  }

  zoom(factor) {
    const { cy } = this;
    const level = Math.min(cy.zoom() * factor, 4);
    if (level <= this.fitted * 1.001) return this.fit();
    cy.zoom({ level, renderedPosition: { x: cy.width() / 2, y: cy.height() / 2 } }).userPanningEnabled(true);
  }

  /** Show the edges of at least `weakest`: all, or those of the concept whose id is `chosen`. Count them. */
  show(chosen, weakest) {
    const { cy } = this;
    const node = cy.getElementById(chosen);
    const edges = (node.length ? node.connectedEdges() : cy.edges()).filter(
      (edge) => Math.abs(edge.data("weight")) >= weakest,
    );
    cy.elements().removeClass("hidden faint labelled dimmed chosen");
    cy.edges().difference(edges).addClass("hidden");
    if (node.length) cy.nodes().difference(edges.connectedNodes().union(node.addClass("chosen"))).addClass("dimmed");
    if (edges.length > MOST_EDGES_IN_FULL) edges.difference(cy.nodes(".leader").outgoers()).addClass("faint");
    if (edges.length <= MOST_EDGES_LABELLED) this.label(edges);
    return edges.length;
  }

  /** Write each weight that would cover no concept and no other weight. */
  label(edges) {
    const taken = this.cy.nodes().map((node) => node.boundingBox());
    edges.forEach((edge) => {
      const { x, y } = edge.midpoint();
      const box = { x1: x - 16, x2: x + 16, y1: y - 6, y2: y + 6 };
      if (taken.some((other) => box.x1 < other.x2 && other.x1 < box.x2 && box.y1 < other.y2 && other.y1 < box.y2)) return;
      taken.push(box);
      edge.addClass("labelled");
    });
  }
}
