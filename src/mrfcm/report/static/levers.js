// The controls that hold one concept: a box to tick, a slider, and a field to type in.

// A finger that has moved this many pixels sideways, and less up or down, means the slider.
const SLIDE = 8;

class Lever {
  /** `hold` takes a value in the concept's units, or null to let go, and whether the move is over. */
  constructor(row, hold) {
    [this.box, this.slider, this.field] = row.querySelectorAll("input");
    Object.assign(this, { row, at: Number(row.dataset.at) });
    const { box, slider, field } = this;
    slider.addEventListener("input", () => {
      const value = toUnits(this.at, slider.valueAsNumber);
      if (this.touch && !this.touch.sliding) this.touch.landed = value;
      else hold(value, false);
    });
    slider.addEventListener("change", () => box.checked && hold(this.value, true));
    // The slider has only a hundred places, so the box holds the value itself.
    box.addEventListener("change", () => hold(box.checked ? this.value : null, true));
    field.addEventListener("change", () => {
      if (field.validity.badInput) field.value = this.text;
      else hold(field.value === "" ? null : field.valueAsNumber, true);
    });
    this.ignoreSwipes(hold);
  }

  /** A browser moves a slider to wherever a finger lands, even one that goes on to scroll. */
  ignoreSwipes(hold) {
    const listen = (type, work) => this.slider.addEventListener(type, ({ touches }) => work(touches[0]), { passive: true });
    listen("touchstart", ({ clientX, clientY }) => (this.touch = { clientX, clientY, sliding: false }));
    listen("touchmove", ({ clientX, clientY }) => {
      const { touch } = this;
      if (!touch) return;
      const [across, down] = [Math.abs(clientX - touch.clientX), Math.abs(clientY - touch.clientY)];
      if (!touch.sliding && !touch.scrolling && Math.max(across, down) > SLIDE) {
        touch[across > down ? "sliding" : "scrolling"] = true;
      }
      if (!touch.sliding) this.slider.value = this.state;
    });
    for (const type of ["touchend", "touchcancel"]) {
      listen(type, () => {
        const { sliding, scrolling, landed } = this.touch ?? {};
        this.touch = null;
        if (type === "touchend" && !sliding && !scrolling && landed !== undefined) hold(landed, true);
        else if (!sliding) this.slider.value = this.state;
      });
    }
  }

  /** `value` is what it is held at, if it is. */
  show(state, value, [low, high]) {
    const { row, box, slider, field } = this;
    const held = value !== undefined;
    Object.assign(this, { state, value: value ?? toUnits(this.at, state) });
    // A concept may be held, or end, outside its range. The slider must not jump as it leaves.
    if (slider !== document.activeElement || !held) {
      const shown = Math.abs(state) < BEYOND_BOUNDS ? state : 0;
      Object.assign(slider, { min: Math.min(low, Math.floor(shown)), max: Math.max(high, Math.ceil(shown)) });
    }
    slider.value = state;
    box.checked = held;
    box.disabled = !Number.isFinite(this.value);
    const digits = held ? 12 : data.map.scaling ? 5 : 3;
    const rounded = Number(held || data.map.scaling ? this.value.toPrecision(digits) : this.value.toFixed(digits));
    field.value = this.text = box.disabled ? "" : rounded;
    row.classList.toggle("held", held);
    row.dataset.state = state;
  }
}
