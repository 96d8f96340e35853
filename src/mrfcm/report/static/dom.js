// What every page's script uses. Users' text reaches the page only as text nodes.

const data = JSON.parse(document.getElementById("data").textContent);
const byId = (id) => document.getElementById(id);
const colour = (name) => getComputedStyle(document.body).getPropertyValue(`--${name}`).trim();
const signName = (sign) => (sign > 0 ? "positive" : sign < 0 ? "negative" : "mixed");

function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

function fixed(value, decimals = 2) {
  const size = Math.abs(value) < 1e9 ? Math.abs(value).toFixed(decimals) : Math.abs(value).toExponential(1);
  return (value < 0 && Number(size) ? "−" : "") + size;
}

const signed = (value, decimals = 2) => (value > 0 ? "+" : "") + fixed(value, decimals);

/** Call `redraw` now and whenever `node` changes its width. */
function whenResized(node, redraw) {
  let width;
  const check = () => width !== node.clientWidth && redraw((width = node.clientWidth));
  addEventListener("resize", check);
  check();
}
