// A scenario on a flat map: what is held, what that changes, and what may be said of the result.

const SETTINGS = ["preset", "rule", "transfer"];
const SMALLEST_CHANGE = 5e-5;
// A state that is past this and still moving grows without bound.
const BEYOND_BOUNDS = 1e6;

// A learned map knows the units that its concepts were measured in, and people read and type those.
const { scaling } = data.map;
const spanOf = (at) => (scaling ? scaling.high[at] - scaling.low[at] : 1);
const toUnits = (at, state) => (scaling ? scaling.low[at] + state * spanOf(at) : state);
const toState = (at, value) => (!scaling ? value : spanOf(at) ? (value - scaling.low[at]) / spanOf(at) : 0.5);
const decimalsOf = (at) => Math.min(Math.max(4 - Math.ceil(Math.log10(Math.abs(spanOf(at)) || 1)), 0), 12);

const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
const blewUp = ({ final, period }) => period === 0 && !final.every((state) => Math.abs(state) < BEYOND_BOUNDS);

function ending(run, horizon) {
  const { steps, period } = run;
  if (blewUp(run)) return "blew up: its states grow without bound";
  if (horizon) return `ran ${counted(steps, "step")}`;
  if (!period) return `did not settle in ${counted(steps, "step")}`;
  return `reached ${period > 1 ? `a cycle of period ${period}` : "a fixed point"} after ${counted(steps, "step")}`;
}

class Scenario {
  /** By position, in the concepts' units. */
  held = new Map();

  /** `whenSettled` is called after each change that is over, and not during a drag. */
  constructor(map, whenSettled) {
    Object.assign(this, { saved: map, whenSettled });
    this.levers = [...byId("levers").querySelectorAll("li")].map(
      (row) => new Lever(row, (value, over) => this.hold(Number(row.dataset.at), value, over)),
    );
  }

  get choices() {
    return Object.fromEntries(SETTINGS.map((id) => [id, byId(id).value]));
  }

  hold(at, value, over) {
    if (value === null) this.held.delete(at);
    else this.held.set(at, value);
    if (byId("saved")) byId("saved").value = "";
    this.run(over);
  }

  holdOnly(values) {
    this.held = new Map(values);
    this.run();
  }

  find(words) {
    for (const { at, row } of this.levers) {
      row.hidden = !this.saved.concepts[at].toLowerCase().includes(words.trim().toLowerCase());
    }
  }

  run(over = true) {
    const map = (this.map = withInference(this.saved, this.choices));
    const clamps = new Map([...this.held].map(([at, value]) => [at, toState(at, value)]));
    const { baseline, result } = runScenario(map, clamps);
    for (const lever of this.levers) {
      // Measurements lie in the middle of 0 to 1, which is as far as a slider need reach.
      const transfer = map.transfer[lever.at];
      const range = scaling && transfer === "identity" ? [0, 1] : map.ranges[transfer];
      lever.show(result.final[lever.at], this.held.get(lever.at), range);
    }
    this.rows = result.final
      .slice(0, map.measured)
      .map((to, at) => ({ at, from: baseline.final[at], to, change: to - baseline.final[at], held: this.held.has(at) }));
    const usable = !blewUp(baseline) && !blewUp(result);
    const moved = this.rows
      .filter(({ held, change }) => usable && !held && Math.abs(change) >= SMALLEST_CHANGE)
      .sort((a, b) => Math.abs(b.change) - Math.abs(a.change));
    fill("held", this.rows.filter(({ held }) => held).map((row) => this.row(row)));
    fill("changes", moved.map((row) => this.row(row, moved[0].change)));
    this.describe(baseline, result, usable ? moved.length : null);
    byId("scenario").classList.toggle("tried", this.held.size > 0 || Object.values(this.choices).some(Boolean));
    if (over) this.whenSettled(this);
  }

  /** `moved` is null where no change can be measured. */
  describe(baseline, result, moved) {
    const { map, held } = this;
    const { stop, start, resume, hold_drivers } = map.conventions;
    const horizon = stop === "horizon";
    const one = (name) => (new Set(map[name].slice(0, map.measured)).size > 1 ? "by concept" : map[name][0]);
    const settings = ["rule", "transfer", "gain", "bias"].map((name) => `${name} ${one(name)}`);
    byId("settings").textContent = [...settings, ...(hold_drivers ? ["drivers held"] : [])].join(", ");
    const from = start ? "the latest row of the series" : "every concept at 1";
    byId("method").textContent =
      `The baseline is a run from ${from}, with nothing held. ` +
      `A scenario holds some concepts at values, and runs ${resume ? "on from where the baseline ended" : "from the same start"}.`;
    byId("guarantee").textContent = horizon
      ? "The series trend, so runs are compared after the same number of steps, and not at rest."
      : data.guarantees.texts[data.guarantees.chosen[Object.values(this.choices).join(" ")]];

    const words = [`The baseline ${ending(baseline, horizon)}.`];
    words.push(held.size ? `The scenario ${ending(result, horizon)}.` : "Nothing is held yet.");
    const unsettled = !horizon && (baseline.period !== 1 || result.period !== 1);
    if (moved === null) words.push("No change can be measured. Try a transfer function with limits.");
    else if (unsettled) words.push("Values and changes depend on the step at which a run stopped.");
    byId("ending").textContent = words.join(" ");
    byId("ending").classList.toggle("caution", unsettled || moved === null);
    const others = this.rows.filter((row) => !row.held).length;
    byId("moved").textContent =
      held.size && moved !== null ? `${moved.toLocaleString("en")} of ${counted(others, "other concept")} changed` : "";
  }

  /** A concept's baseline, last value and change. With the `largest` change, a bar too. */
  row({ at, from, to, change }, largest) {
    const bar = element("span", largest ? "bar swing" : "");
    if (largest) {
      bar.append(element("i", signName(change)));
      bar.firstChild.style.width = `${50 * Math.abs(change / largest)}%`;
    }
    const decimals = decimalsOf(at);
    const [before, after] = [from, to].map((state) => element("span", "number", fixed(toUnits(at, state), decimals)));
    const name = element("span", "name", this.map.concepts[at]);
    return element("li", "", name, before, after, bar, element("span", "number", signed(change * spanOf(at), decimals)));
  }
}

function fill(id, rows) {
  const all = new DocumentFragment();
  for (const row of rows) all.append(row);
  byId(id).replaceChildren(all);
}
