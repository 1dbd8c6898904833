// The two panels that take the place of a question: the project's course, and its classes.
import { $, breakable, counted, isStale, make, percent } from "./drawing.js";
import { call } from "./link.js";

const SHOWN_CLASSES = 100, TYPING_MS = 250, RETRY_MS = 3000;

/** What the panels ask of the page: to do slow `work`, and to `close` them. */
export const page = { work: async () => ({}), close: () => {} };
let state = null, weighed = 0, editing = null;

function option(title, text, onclick) {
  const button = make("button", undefined, { class: "option", type: "button" });
  button.append(make("b", title), make("span", text));
  return Object.assign(button, { onclick, disabled: !onclick });
}

async function take(action, body) {
  if (!(await page.work(action, body)).error) page.close();
}

const offered = ({ title, text, course }) => option(title, text, course && (() => take("go-on", course)));

// The course.

export function drawCourse(now, isOpened) {
  state = now;
  const { phase, max_risk, budget, attempts, best, plan, labels } = state.status;
  const isStuck = ["paused", "spent"].includes(phase);
  $("course-title").textContent = phase === "paused" ? "The checks would most likely fail"
    : phase === "spent" || !isOpened ? "Not certified" : "Change the target or the budget";
  $("course-text").textContent = [...state.setback, ...(isStuck ? [] : state.outlook.slice(0, 1))].join(" ");
  $("course-back").hidden = isStuck;
  $("course-back").textContent = isOpened ? "Leave as it is" : "Go on teaching";
  $("stop-text").textContent = `The table has ${counted(labels.person)} labels by people`
    + `${labels.model ? ` and ${counted(labels.model)} by the model` : ""}. You can go on later.`;
  if (!isStale($("course"), [phase, max_risk, budget, attempts, state.class_changes])) return;

  const others = [];
  if (phase === "paused" && best) {
    const text = `It automates ${percent(best.outcome.coverage)}, and takes no more answers.`;
    others.push(option("Keep the certified model", text, () => take("finish")));
  }
  if (phase === "paused" || (phase === "teaching" && plan?.teaching && plan.coverage_now != null)) {
    const title = phase === "paused" ? "Ask for the checks all the same" : "Go on to the checks now";
    const gain = phase === "paused" ? `It takes ${counted(plan.checks)} answers, and will most likely bring nothing.`
      : `The model learns no more. Roughly ${percent(plan.coverage_now)} of the inputs could be automated.`;
    others.push(option(title, gain, () => take("go-on", { check: true })));
  }
  $("other-ways").replaceChildren(...others);
  $("target").value = Number((100 * max_risk).toPrecision(6));
  $("budget").value = budget ?? "";
  $("fresh").checked = false;
  $("fresh-label").hidden = !attempts.at(-1)?.outcome;
  $("budget-label").hidden = ["checking", "ready"].includes(phase);
  weigh();
  suggest(isStuck);
}

async function suggest(isStuck) {
  const key = $("course").dataset.key;
  $("offers").replaceChildren(make("p", "Working out what each change would bring…", { class: "quiet" }));
  const { reply, error } = await call("choices");
  if (key !== $("course").dataset.key) return;
  const nothing = error ?? (isStuck && !reply.length && "No usual target or budget is forecast to pass. You can try others below.");
  $("offers").replaceChildren(...(nothing ? [make("p", nothing)] : reply.map(offered)));
  if (error) setTimeout(() => key === $("course").dataset.key && suggest(isStuck), RETRY_MS);
}

/** Show what the typed target and budget would bring, on the button that takes them. */
async function weigh() {
  const turn = ++weighed, show = shown => turn === weighed && $("own-choice").replaceChildren(shown);
  const max_risk = Number((Number($("target").value.replace("%", "").replace(",", ".")) / 100).toPrecision(6));
  const typed = $("budget").value.replace(/\s|[,.](?=\d{3}(\D|$))/g, ""), budget = typed ? Number(typed) : null;
  if (!(max_risk > 0 && max_risk < 1)) return show(option("Go on", "The target must be a percentage between 0 and 100."));
  if (typed && !/^[1-9]\d{0,8}$/.test(typed)) return show(option("Go on", "The budget must be a whole number of answers."));
  const again = $("fresh").checked, { status } = state;
  if (max_risk === status.max_risk && (budget ?? status.budget) === status.budget && !again) {
    return show(make("p", "Change one of these to see what it would cost and gain.", { class: "quiet" }));
  }
  show(option("Go on", "Working out what that would bring…"));
  await new Promise(resolve => setTimeout(resolve, TYPING_MS));
  if (turn !== weighed) return;
  const { reply, error } = await call("weigh", { max_risk, budget, again });
  show(error ? option("Go on", error) : offered(reply));
}

// The classes.

export function drawClasses(now) {
  state = now;
  const { classes, tags } = state.status, descriptions = new Map(state.descriptions);
  $("classes-title").textContent = tags ? "Tags" : "Classes";
  $("class-filter").hidden = classes.length < 10;
  if (!classes.includes(editing)) editing = null;
  $("class-form").hidden = editing === null;
  $("class-list-part").hidden = editing !== null;
  const wanted = $("class-filter").value.trim().toLowerCase();
  if (!isStale($("class-list"), [classes, state.descriptions, wanted])) return;
  const found = classes.filter(name => `${name} ${descriptions.get(name) ?? ""}`.toLowerCase().includes(wanted));
  $("class-list").replaceChildren(...found.slice(0, SHOWN_CLASSES).map(name =>
    option(breakable(name), descriptions.get(name) ?? "", () => edit(name, descriptions.get(name) ?? ""))));
  if (found.length > SHOWN_CLASSES) $("class-list").append(make("p", "Type to find the others.", { class: "quiet" }));
}

function edit(name, description) {
  editing = name;
  $("class-name").value = name;
  $("class-description").value = description;
  const others = state.status.classes.filter(other => other !== name);
  $("class-into").replaceChildren(new Option("Choose…", ""), ...others.map(other => new Option(other, other)));
  $("class-ask").hidden = true;
  drawClasses(state);
  $("class-name").focus();
}

function ask(text, action, then) {
  $("class-ask-text").textContent = text;
  Object.assign($("class-yes"), { textContent: action, onclick: then });
  $("class-ask").hidden = false;
  $("class-no").focus();
}

async function change(name, to, again = false) {
  $("class-ask").hidden = true;
  const { status, error } = await page.work("change-class", { name, new: to, again }, [409]);
  if (status === 409) ask(error, "Set the model aside", () => change(name, to, true));
  else if (!error) stopEditing();
}

function merge(name, into) {
  ask(`Every answer of “${name}” becomes “${into}”. This cannot be undone.`, "Merge them", () => change(name, into));
}

function stopEditing() {
  editing = null;
  drawClasses(state);
}

export const loosely = name => name.toLowerCase().replace(/[\s_-]+/g, " ").trim();

$("class-form").onsubmit = async event => {
  event.preventDefault();
  const name = editing, to = $("class-name").value.trim();
  const same = [...state.status.classes, state.none].find(other => other !== name && loosely(other) === loosely(to));
  if (same) return merge(name, same);
  if ((await page.work("class", { name, description: $("class-description").value })).error) return;
  return to === name ? stopEditing() : change(name, to);
};
$("class-into").onchange = () => $("class-into").value && merge(editing, $("class-into").value);
$("class-remove").onclick = () => {
  const name = editing, result = state.status.tags ? `“${name}” is taken out of every answer.`
    : `The inputs that were answered with “${name}” are asked again.`;
  ask(`${result} This cannot be undone.`, "Remove it", () => change(name, null));
};
$("class-no").onclick = () => {
  $("class-ask").hidden = true;
  $("class-into").value = "";
};
$("class-cancel").onclick = stopEditing;
$("class-filter").oninput = () => drawClasses(state);
$("own").oninput = weigh;
$("own").onsubmit = event => event.preventDefault();
$("course-back").onclick = $("classes-back").onclick = () => page.close();
