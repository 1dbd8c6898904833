// The labelling page. Whatever comes from the pool or from a user is set as text, never as markup.
"use strict";

const KEYS = 9, MATCHES = 30, PAST = 50, POLL_MS = 15000, WAITING_MS = 400, RETRY_MS = 1000;
const TIMEOUT_MS = 10000, LONG_CELL = 40, MORE_ANSWERS = 200;
const PURPOSES = {
  teach: ["Teaching", "Chosen for what it teaches the model."],
  check: ["Check", "The model's choice is hidden. A skip may count as its mistake."],
  open: ["Open input", "The model is not sure enough of this one."],
};
const $ = id => document.getElementById(id);
const holder = crypto.randomUUID();

let state = null;      // the server's last word
let queue = [];        // the questions in hand; the first is shown
let correcting = null; // a past answer that is shown instead
let past = [], hasOlder = false;
let choices = [], marked = -1, shown = null, timer = 0;
let picked = [];       // the tags that are ticked for the question on the screen
let goesOn = false;    // whether the user has read the result, and turned to the open inputs
let isCutOff = false, refusal = "", isSending = false;
const outbox = [];     // messages that the server has not confirmed, oldest first
const mine = [];       // this page's answers, for undo
const pictures = new Map();

function make(tag, text, attributes = {}) {
  const isDrawn = ["line", "polyline", "circle", "text"].includes(tag);
  const made = isDrawn
    ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
  if (text !== undefined) made.textContent = text;
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  return made;
}

const isAtResult = () => state?.finishing || (state?.status.phase === "certified" && !goesOn);
const current = () => correcting ?? (isAtResult() ? undefined : queue[0]);
const isChange = message => message.action !== "next" && message.action !== "past";
const percent = share => `${Math.round(100 * share)}%`;

// Talking to the server. Messages go one at a time, and wait in the outbox until it confirms them.

function post(action, body) {
  return fetch(action, {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify({ holder, ...body }),
    keepalive: action === "leave",
    signal: AbortSignal.timeout(TIMEOUT_MS),
  });
}

function send(action, body = {}, then = take) {
  outbox.push({ action, body, then });
  if (isChange({ action })) refusal = "";
  flush();
}

async function flush() {
  drawConnection();
  if (isSending) return;
  isSending = true;
  clearTimeout(timer);
  while (outbox.length) {
    const message = outbox[0];
    let response, reply;
    try {
      response = await post(message.action, message.body);
      reply = await response.json();
      isCutOff = response.status >= 500 && reply.error;
    } catch {
      isCutOff = "The page is cut off from its server. Is selcurr-keras label still running?";
    }
    if (isCutOff) {
      drawConnection();
      await new Promise(resolve => setTimeout(resolve, RETRY_MS));
      continue;
    }
    outbox.shift();
    if (response.ok) {
      message.then(reply);
    } else {
      refusal = reply.error;
      if (isChange(message)) loadPast(0);
    }
    drawConnection();
  }
  isSending = false;
  const isWaiting = !queue.length || state?.finishing;
  timer = setTimeout(() => send("next"), isWaiting ? WAITING_MS : POLL_MS);
}

function take(reply) {
  const locks = status => status.attempts.filter(attempt => attempt.locked).length;
  if (state && locks(state.status) !== locks(reply.status)) loadPast(0);
  state = reply;
  const lastWord = new Map(outbox.map(message => [message.body.example, message.action]));
  const given = reply.questions.filter(question => lastWord.get(question.example) !== "answer");
  // The question on the screen never changes under the user's eyes.
  const isGiven = question => given.some(other => other.example === question.example);
  queue = queue.filter((q, place) => !place || q.isUndone || isGiven(q));
  queue.push(...given.filter(q => !queue.some(other => other.example === q.example)));
  for (const { picture } of queue) if (picture) pictureAt(picture);
  for (const address of pictures.keys()) {
    if (!queue.some(q => q.picture === address)) pictures.delete(address);
  }
  draw();
}

function loadPast(skipping) {
  send("past", { skipping }, answers => {
    const known = skipping ? past : [];
    past = [...known, ...answers.filter(a => !known.some(other => other.example === a.example))];
    hasOlder = answers.length === PAST;
    drawPast();
  });
}

// What the user does.

function answer(label) {
  const question = current();
  if (!question) return;
  if (correcting) {
    correcting.label = label;
    correcting = null;
  } else {
    queue.shift();
    mine.push(question);
    past.unshift({ ...question, label });
    hasOlder ||= past.length > 4 * PAST;
    past.length = Math.min(past.length, 4 * PAST);
  }
  send("answer", { example: question.example, label });
  closeSearch();
  drawPast();
}

function undo() {
  if (correcting || !mine.length) return;
  const question = mine.pop();
  queue.unshift({ ...question, isUndone: true });
  past = past.filter(other => other.example !== question.example);
  send("undo", { example: question.example });
  closeSearch();
  drawPast();
}

function choose(choice) {
  if (!choice) return;
  if (choice.isNew) send("class", { label: choice.name }, () => {});
  if (!state.status.tags) return answer(choice.name);
  const isTyped = $("search").value.trim();
  picked = picked.includes(choice.name) && !isTyped
    ? picked.filter(name => name !== choice.name) : [...new Set([...picked, choice.name])];
  closeSearch();
}

/** Save the ticked tags. No tag has a key of its own, so that a second Enter answers nothing. */
function confirmTags() {
  if (picked.length) answer(picked.join("|"));
}

function correct(question) {
  correcting = question;
  closeSearch();
  scrollTo(0, 0);
}

function closeSearch() {
  $("search").value = "";
  document.activeElement.blur();
  draw();
}

function finish() {
  mine.length = queue.length = 0;
  goesOn = false;
  send("finish", {}, reply => take({ ...reply, finishing: true }));
}

function tryAgain() {
  const asking = "How many more answers will you give, fresh checks included?";
  const more = state.status.budget ? prompt(asking, MORE_ANSWERS) : "0";
  if (more === null) return;
  queue = [];
  send("again", { more: Number.parseInt(more) || 0 });
}

function onKey(event) {
  if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing) {
    const isUndo = event.key === "z" && !event.altKey && event.target !== $("search");
    if (isUndo) undo();
    return;
  }
  const isSearching = event.target === $("search");
  if (event.key === "Escape") {
    if (!isSearching) correcting = null;
    return closeSearch();
  }
  if (isSearching) return onSearchKey(event);
  if (event.repeat) return; // a key that is held down would answer questions unseen
  if (event.key === "ArrowLeft") return undo();
  if (!current()) return;
  const digit = /^\d$/.test(event.key) ? event.key : /^Digit(\d)$/.exec(event.code)?.[1];
  if (event.key === "/") {
    event.preventDefault();
    $("search").focus();
  } else if (digit) {
    digit === "0" ? answer(state.none) : choose(choices[digit - 1]);
  } else if (event.key === "Enter" && state.status.tags && event.target === document.body) {
    confirmTags();
  } else if (event.key === "ArrowRight") {
    answer(null);
  } else if (/^\p{L}$/u.test(event.key)) {
    $("search").focus();
  }
}

function onSearchKey(event) {
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (step) {
    event.preventDefault();
    marked = Math.max(0, Math.min(choices.length - 1, marked + step));
    drawMark();
  } else if (event.key === "Enter" && !event.repeat && $("search").value.trim()) {
    choose(choices[marked]);
  }
}

// Drawing.

function draw() {
  if (!state) return;
  document.title = `${state.name} · Label`;
  $("name").textContent = state.name;
  drawNotice();
  drawQuestion();
  drawProgress();
}

function drawConnection() {
  const waiting = outbox.filter(message => message.action === "answer").length;
  const [word, style] = isCutOff ? ["Cut off", "bad"]
    : outbox.some(isChange) ? ["Saving…", ""] : state ? ["✓ Saved", "good"] : ["Connecting…", ""];
  Object.assign($("saved"), { textContent: word, className: style });
  const kept = `${waiting} ${waiting > 1 ? "answers are" : "answer is"} not saved yet. Keep this`
    + " page open: it saves them as soon as it can.";
  const line = isCutOff ? `${isCutOff} ${waiting ? kept : ""}` : refusal || state?.problem || "";
  if ($("alert").textContent !== line) $("alert").textContent = line;
  $("alert").hidden = !line;
}

function notice() {
  const { phase, labels, budget } = state.status;
  if (state.finishing) {
    return { title: "Certifying…", lines: ["The run is being written. This can take a minute."] };
  }
  if (phase === "certified") {
    const files = `The model is in ${state.run}, and the labels in ${state.labels_file}.`;
    const lines = [state.promise, state.labels, state.setback, [files]].map(part => part.join(" "));
    const goOn = () => {
      goesOn = true;
      draw();
    };
    const button = queue.length && [`Go on with the ${labels.open.toLocaleString("en")} open inputs`, goOn];
    return current() ? null : { title: "The model is certified", lines, button, isGood: true };
  }
  if (current()) return state.setback.length && phase === "teaching"
    ? { title: "Not certified yet, so the teaching goes on", lines: state.setback } : null;
  if (phase === "ready") {
    const lines = ["You can still correct any of them among the past answers. Showing the result locks them."];
    return { title: "All checks are answered", lines, button: ["Show the result", finish] };
  }
  if (phase === "spent") {
    return { title: "Not certified", lines: state.setback, button: budget && ["Go on", tryAgain] };
  }
  const cause = phase === "checking" ? "Someone else has the last checks."
    : "The model is learning from the answers, or someone else has the last questions.";
  return { title: "Waiting for the next question…", lines: [cause] };
}

function drawNotice() {
  const now = notice(), key = JSON.stringify(now);
  if (key === $("notice").dataset.key) return;
  Object.assign($("notice"), { hidden: !now, className: now?.isGood ? "card good" : "card" });
  $("notice").dataset.key = key;
  if (!now) return;
  $("notice-title").textContent = now.title;
  $("notice-text").replaceChildren(...now.lines.filter(Boolean).map(line => make("p", line)));
  const [textContent, onclick] = now.button || [];
  Object.assign($("notice-button"), { hidden: !onclick, textContent, onclick });
  if (onclick) $("notice-button").focus();
}

function drawQuestion() {
  const question = current();
  $("question").hidden = !question;
  $("undo").disabled = !mine.length;
  $("undo").hidden = Boolean(correcting);
  $("cancel").hidden = !correcting;
  if (question && question !== shown) {
    const [kind, why] = correcting
      ? ["Correcting", `The answer so far: ${question.label ?? "skipped"}.`] : PURPOSES[question.kind];
    picked = correcting && question.label && question.label !== state.none ? question.label.split("|") : [];
    $("kind").textContent = kind;
    $("why").textContent = why;
    $("example").textContent = /^\d+$/.test(question.example)
      ? question.place?.replace(/.*, /s, "") ?? `row ${question.example}` : question.example;
    $("input").replaceChildren(...inputOf(question));
    $("input").scrollTop = 0;
    $("input").className = state.tall ? "tall" : "";
  }
  shown = question;
  if (question) drawChoices();
}

function pictureAt(address) {
  if (!pictures.has(address)) {
    pictures.set(address, make("img", undefined, { src: address, alt: "The picture to label" }));
  }
  return pictures.get(address);
}

function inputOf({ picture, cells }) {
  if (cells.length === 1 && !picture) return [make("p", cells[0][1] || "(empty)", { dir: "auto" })];
  const list = make("dl");
  for (const [header, cell] of cells) {
    const pair = make("div", undefined, { class: cell.length > LONG_CELL ? "long" : "" });
    pair.append(make("dt", header), make("dd", cell || "–", { dir: "auto" }));
    list.append(pair);
  }
  return picture ? [pictureAt(picture), list] : [list];
}

const loosely = name => name.toLowerCase().replace(/[\s_-]+/g, " ").trim();

function choicesFor(question, typed) {
  const all = state.status.classes, likely = question.likeliest.filter(name => all.includes(name));
  if (!typed) {
    // With few classes each keeps its key. A check's likeliest come in the classes' own order.
    const usual = all.length <= KEYS || !likely.length ? all.slice(0, KEYS) : likely;
    return [...new Set([...usual, ...(state.status.tags ? picked : [])])].map(name => ({ name }));
  }
  const wanted = loosely(typed), words = wanted.split(" ");
  const rank = name => (loosely(name) === wanted ? 0 : loosely(name).startsWith(wanted) ? 1 : 2);
  const found = all.filter(name => words.every(word => loosely(name).includes(word)));
  found.sort((a, b) => rank(a) - rank(b));
  const isKnown = found.length && !rank(found[0]);
  return [...found.slice(0, MATCHES).map(name => ({ name })), ...(isKnown ? [] : [{ name: typed, isNew: true }])];
}

function drawChoices() {
  const question = current(), typed = $("search").value.trim();
  const key = JSON.stringify([question.example, question.label, typed, state.status.classes.length, picked]);
  if (key === $("choices").dataset.key) return;
  $("choices").dataset.key = key;
  choices = choicesFor(question, typed);
  const { tags } = state.status;
  const hint = tags ? null : question.label ?? (question.kind === "check" ? null : question.likeliest[0]);
  Object.assign($("confirm"), { hidden: !tags, disabled: !picked.length });
  $("picked").textContent = picked.length ? `Save ${picked.join(", ")}` : "Tick every tag that applies";
  if (tags) $("search").placeholder = "Type to find or add a tag";
  // A new class is never the default, so that a slip of the hand does not add one.
  marked = choices.findIndex(choice => (typed ? !choice.isNew : choice.name === hint));
  $("choices").replaceChildren(...choices.map((choice, place) => {
    const button = make("button", undefined, { role: "option", id: `choice-${place}` });
    const name = choice.isNew ? `Add the ${tags ? "tag" : "class"} “${choice.name}”` : choice.name.replaceAll("_", "_\u200b");
    button.append(make("kbd", typed || place >= KEYS ? "" : place + 1), make("span", name));
    if (tags) button.setAttribute("aria-checked", picked.includes(choice.name));
    button.onclick = () => choose(choice);
    return button;
  }));
  drawMark();
}

function drawMark() {
  const isSearching = Boolean($("search").value.trim());
  for (const [place, button] of [...$("choices").children].entries()) {
    button.setAttribute("aria-selected", place === marked);
    if (isSearching) button.firstChild.textContent = place === marked ? "↵" : place === marked + 1 ? "↓" : "·";
  }
  $("search").setAttribute("aria-activedescendant", marked < 0 ? "" : `choice-${marked}`);
}

function drawProgress() {
  const { phase, plan, answers, best, obstacle, budget } = state.status;
  const step = { teaching: "teach", checking: "check", ready: "check" }[phase] ?? "result";
  for (const item of $("steps").children) {
    if (item.id === `step-${step}`) item.setAttribute("aria-current", "step");
    else item.removeAttribute("aria-current");
  }
  const end = answers + (plan ? plan.teaching + plan.checks : 0);
  $("done").style.width = percent(step === "result" ? 1 : plan ? answers / end : 0);
  const share = plan ? plan.coverage : best?.outcome.coverage;
  $("figure").hidden = share == null;
  $("share").textContent = `${plan ? "≈ " : ""}${percent(share)}`;
  $("share-of").textContent = plan ? "could be automated" : "is automated";
  $("progress").textContent = state.progress;
  $("outlook").textContent = state.outlook.join(" ");
  $("check").hidden = !(phase === "teaching" && plan?.teaching && plan.coverage !== null);
  $("again").hidden = phase !== "certified" || Boolean(obstacle && !budget);
  drawPlot(Math.max(end, 1));
}

function drawPlot(end) {
  const { history, plan, attempts } = state.status;
  const x = answers => 36 + 256 * Math.min(1, answers / end), y = share => 100 - 92 * share;
  const points = pairs => pairs.map(([answers, share]) => `${x(answers)},${y(share)}`).join(" ");
  const dot = ([answers, share], style) => make("circle", "", { cx: x(answers), cy: y(share), r: 4, class: style });
  const parts = [0, 0.5, 1].flatMap(share => [
    make("line", "", { x1: x(0), x2: x(end), y1: y(share), y2: y(share), class: "grid" }),
    make("text", percent(share), { x: 31, y: y(share) + 4, "text-anchor": "end" }),
  ]);
  parts.push(make("text", "0", { x: x(0), y: 115 }));
  parts.push(make("text", `${end.toLocaleString("en")} answers`, { x: x(end), y: 115, "text-anchor": "end" }));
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

function drawPast() {
  $("no-past").hidden = past.length > 0;
  $("older").hidden = !hasOlder;
  $("past").replaceChildren(...past.map(question => {
    const button = make("button"), item = make("li");
    if (question.picture) button.append(make("img", undefined, { src: question.picture, alt: "", loading: "lazy" }));
    const text = question.cells.map(([, cell]) => cell.slice(0, 200)).slice(0, 12).join(" · ");
    const label = `${question.label ?? "(skipped)"}${question.locked ? " (locked)" : ""}`;
    button.append(make("b", label), make("span", text || question.example));
    Object.assign(button, { disabled: question.locked, onclick: () => correct(question) });
    item.append(button);
    return item;
  }));
}

$("confirm").onclick = confirmTags;
$("none").onclick = () => answer(state.none);
$("skip").onclick = () => answer(null);
$("undo").onclick = undo;
$("cancel").onclick = () => correct(null);
$("older").onclick = () => loadPast(past.length);
$("again").onclick = tryAgain;
$("check").onclick = () => {
  if (!confirm("The model will learn no more before it is checked. Go on?")) return;
  queue = [];
  send("check");
};
$("search").oninput = drawChoices;
addEventListener("keydown", onKey);
addEventListener("beforeunload", event => outbox.some(isChange) && event.preventDefault());
addEventListener("pagehide", () => post("leave", {}));
send("next");
loadPast(0);
