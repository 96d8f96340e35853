// The sliders of a flat map, and the changes that they make.

const CHANGES_SHOWN = 14;
const SMALLEST_CHANGE = 5e-5;

function ending({ steps, period }) {
  const kind = period > 1 ? `a cycle of period ${period}` : period ? "a fixed point" : "no fixed point";
  return `${kind} after ${steps.toLocaleString("en")} step${steps === 1 ? "" : "s"}`;
}

class Scenario {
  held = new Map();

  constructor(map) {
    this.saved = map;
    this.levers = [...byId("levers").querySelectorAll("li")].map((row) => {
      const [box, slider] = row.querySelectorAll("input");
      const at = Number(row.dataset.at);
      slider.addEventListener("input", () => this.hold(at, slider.valueAsNumber));
      box.addEventListener("change", () => this.hold(at, box.checked ? slider.valueAsNumber : null));
      return { at, row, box, slider };
    });
  }

  hold(at, value) {
    if (value === null) this.held.delete(at);
    else this.held.set(at, value);
    if (byId("saved")) byId("saved").value = "";
    this.run();
  }

  holdOnly(clamps) {
    this.held = new Map(clamps);
    this.run();
  }

  find(words) {
    for (const { at, row } of this.levers) {
      row.hidden = !this.saved.concepts[at].toLowerCase().includes(words.trim().toLowerCase());
    }
  }

  run() {
    const choices = ["preset", "rule", "transfer"].map((id) => [id, byId(id).value]);
    this.map = withInference(this.saved, Object.fromEntries(choices));
    const { baseline, result } = runScenario(this.map, this.held);
    this.levers.forEach((lever) => this.showLever(lever, result.final[lever.at]));
    const changes = result.final
      .map((state, at) => ({ at, from: baseline.final[at], to: state, change: state - baseline.final[at] }))
      .filter(({ at, change }) => !this.held.has(at) && Math.abs(change) >= SMALLEST_CHANGE)
      .sort((a, b) => Math.abs(b.change) - Math.abs(a.change));
    const rows = changes.slice(0, CHANGES_SHOWN).map((each) => this.changeRow(each, changes[0].change));
    byId("changes").replaceChildren(...rows);
    byId("ending").textContent = this.summary(baseline, result, changes.length);
  }

  summary(baseline, result, moved) {
    const caution = baseline.period === 1 && result.period === 1 ? "" : " Changes depend on the step at which a run stopped.";
    if (!this.held.size) return `Nothing is held yet. The baseline reached ${ending(baseline)}.${caution}`;
    const others = moved === 1 ? "1 other concept moves" : `${moved} other concepts move`;
    return `With ${this.held.size} held, ${others}. The map reached ${ending(result)}.${caution}`;
  }

  showLever({ at, row, box, slider }, state) {
    const [low, high] = this.map.ranges[this.map.transfer[at]];
    const held = this.held.has(at);
    // A saved scenario may hold a concept outside its range. The slider must not jump as it leaves.
    if (slider !== document.activeElement || !held) {
      Object.assign(slider, { min: held && state < low ? Math.min(state, -1) : low, max: held ? Math.max(high, state) : high });
    }
    slider.value = state;
    box.checked = held;
    row.classList.toggle("held", held);
    row.dataset.state = state;
    row.querySelector(".state").textContent = this.inUnits(at, state);
  }

  /** A learned map knows the units that its concepts were measured in. */
  inUnits(at, state) {
    const { scaling } = this.map;
    if (!scaling) return fixed(state, 3);
    const raw = scaling.low[at] + state * (scaling.high[at] - scaling.low[at]);
    return `${fixed(state, 3)} (${raw.toLocaleString("en", { maximumSignificantDigits: 3 })})`;
  }

  changeRow({ at, from, to, change }, largest) {
    const fill = element("i", signName(change));
    fill.style.width = `${50 * Math.abs(change / largest)}%`;
    const row = element(
      "li",
      "",
      element("span", "name", this.map.concepts[at]),
      element("span", "bar swing", fill),
      element("span", "number", signed(change, 4)),
    );
    row.title = `From ${this.inUnits(at, from)} to ${this.inUnits(at, to)}`;
    return row;
  }
}
