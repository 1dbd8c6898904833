// Elements, inputs and the plot. Whatever comes from the pool or a user is set as text, never as markup.

const LONG_CELL = 40, RETRY_MS = 1000;

export const $ = id => document.getElementById(id);
export const percent = share => `${Math.round(100 * share)}%`;
export const counted = count => count.toLocaleString("en");
/** Let a name such as card_not_working wrap between its words. */
export const breakable = name => name.replaceAll("_", "_\u200b");

export function make(tag, text, attributes = {}) {
  const isDrawn = ["line", "polyline", "circle", "text"].includes(tag);
  const made = isDrawn
    ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
  if (text !== undefined) made.textContent = text;
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  return made;
}

/** Return whether an element must be drawn anew, as `value` differs from what it last showed. */
export function isStale(element, value) {
  const key = JSON.stringify(value), was = element.dataset.key;
  element.dataset.key = key;
  return key !== was;
}

/** Make a picture that is asked for again until it loads, for as long as it `isWanted`. */
export function pictureFrom(address, alt, isWanted, onChange = () => {}, loading = "eager") {
  const picture = make("img", undefined, { alt, loading });
  let tries = 0;
  picture.onload = () => {
    picture.dataset.state = "loaded";
    onChange();
  };
  picture.onerror = () => {
    picture.dataset.state = "failed";
    onChange();
    setTimeout(() => isWanted(picture) && (picture.src = `${address}?${++tries}`), RETRY_MS);
  };
  picture.src = address;
  return picture;
}

export function inputOf(cells, picture) {
  if (cells.length === 1 && !picture) return [make("p", cells[0][1] || "(empty)", { dir: "auto" })];
  const list = make("dl"), words = cells.flatMap(([header]) => header.split(/[\s_]/));
  list.style.setProperty("--longest", `${Math.max(0, ...words.map(word => word.length))}ch`);
  for (const [header, cell] of cells) {
    const pair = make("div", undefined, { class: cell.length > LONG_CELL ? "long" : "" });
    const name = make("dt");
    name.append(...header.split(/(?<=_)/).flatMap(part => [part, make("wbr")]));
    pair.append(name, make("dd", cell || "–", { dir: "auto" }));
    list.append(pair);
  }
  return picture ? [picture, list] : [list];
}

export function drawProgress(state) {
  const { phase, plan, answers, best } = state.status;
  const step = { teaching: "teach", paused: "teach", checking: "check", ready: "check" }[phase] ?? "result";
  for (const item of $("steps").children) {
    if (item.id === `step-${step}`) item.setAttribute("aria-current", "step");
    else item.removeAttribute("aria-current");
  }
  const end = Math.max(1, answers + (plan ? plan.teaching + plan.checks : 0));
  $("done").style.width = percent(step === "result" ? 1 : plan ? answers / end : 0);
  const share = plan ? plan.coverage : best?.outcome.coverage;
  $("figure").hidden = share == null;
  $("share").textContent = `${plan ? "≈ " : ""}${percent(share)}`;
  $("share-of").textContent = plan ? "could be automated" : "is automated";
  $("progress").textContent = state.progress;
  $("outlook").textContent = state.outlook.join(" ");
  drawPlot(state.status, end);
}

function drawPlot({ history, plan, attempts }, end) {
  const x = answers => 36 + 256 * Math.min(1, answers / end), y = share => 100 - 92 * share;
  const points = pairs => pairs.map(([answers, share]) => `${x(answers)},${y(share)}`).join(" ");
  const dot = ([answers, share], style) => make("circle", "", { cx: x(answers), cy: y(share), r: 4, class: style });
  const parts = [0, 0.5, 1].flatMap(share => [
    make("line", "", { x1: x(0), x2: x(end), y1: y(share), y2: y(share), class: "grid" }),
    make("text", percent(share), { x: 31, y: y(share) + 4, "text-anchor": "end" }),
  ]);
  parts.push(make("text", "0", { x: x(0), y: 115 }));
  parts.push(make("text", `${counted(end)} answers`, { x: x(end), y: 115, "text-anchor": "end" }));
  if (history.length) {
    parts.push(make("polyline", "", { points: points(history), class: "line" }), dot(history.at(-1), "now"));
  }
  if (history.length && plan?.coverage != null) {
    parts.push(make("polyline", "", { points: points([history.at(-1), [end, plan.coverage]]), class: "ahead" }));
  }
  for (const { outcome, answers } of attempts) {
    if (outcome && !outcome.reason) parts.push(dot([answers, outcome.coverage], "certified"));
  }
  $("plot").replaceChildren(...parts);
}
