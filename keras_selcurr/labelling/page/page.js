// The labelling page: its questions, the answers to them, and what it says while it waits.
import { $, breakable, counted, drawProgress, inputOf, isStale, make, pictureFrom } from "./drawing.js";
import { call, leave, link, send } from "./link.js";
import { drawClasses, drawCourse, loosely, page } from "./panels.js";

const KEYS = 9, MATCHES = 30, PAST = 50;
const POLL_MS = 15000, WATCHING_MS = 2000, WAITING_MS = 400, TICK_MS = 200;
const IDLE_MS = 60000; // With no sign of life for this long, the page gives its questions back.
const REMARK_MS = 8000;
const SLOW_MS = 1000;  // A longer wait is explained.
// No one has read an input in less time than this: after the same key, and after a surprise.
const REPEAT_MS = 300, SURPRISE_MS = 800;
const PURPOSES = {
  teach: ["Teaching", "Chosen for what it teaches the model."],
  check: ["Check", "The model's choice is hidden. A skip may count as its mistake."],
  open: ["Open input", "The model is not sure enough of this one."],
};

let state = null;      // the server's last word
let queue = [];        // the questions in hand; the first is shown
let correcting = null; // a past answer that is shown instead
let panel = null;      // "course" or "classes", if the user has opened one
let past = [], hasOlder = false;
let mine = [];         // this page's changes, for undo, each with what it replaced
let choices = [], marked = -1, shown = null;
let picked = [];       // the tags that are ticked for the question on the screen
let resultRead = "";   // the last result that the user has turned away from
let working = 0;       // when the slow work that this page asked for began
let remark = "", isRefused = false, isHolding = true;
let activeAt = performance.now(), polledAt = 0, surprisedAt = -Infinity, waitingSince = 0, remarkedAt = 0;
let lastAnswer = { by: "", at: 0 };
const pictures = new Map();

const isIdle = () => document.hidden || performance.now() - activeAt > IDLE_MS;
const unsaved = () => link.outbox.filter(message => "stamp" in message.body);
const isUnsaved = question => unsaved().some(message => message.body.question === question.id);
const resultKey = () => JSON.stringify([state.status.attempts.length, state.status.best]);

/** Name what the main column shows: a panel, a notice, or the question. */
function view() {
  if (!state || working && panel !== "classes") return "notice";
  if (panel || correcting) return panel ?? "question";
  const { phase, attempts, answers } = state.status, last = attempts.at(-1);
  const isUnread = resultRead !== resultKey();
  const hasJustFailed = phase === "teaching" && last?.locked && last.outcome?.reason && last.answers === answers;
  if (["paused", "spent"].includes(phase) || (hasJustFailed && isUnread)) return "course";
  return queue.length && !(phase === "certified" && isUnread) ? "question" : "notice";
}

const current = () => (view() === "question" ? correcting ?? queue[0] : undefined);

// Keeping up with the server.

function poll() {
  polledAt = performance.now();
  if (!link.outbox.some(message => message.action === "next")) send("next", {}, take);
}

function tick() {
  // A remark fades, unless it says that an answer was not saved.
  remarkedAt = remark && remark === $("alert").textContent ? remarkedAt || performance.now() : 0;
  if (remarkedAt && !isRefused && performance.now() - remarkedAt > REMARK_MS) remark = "";
  const phase = state?.status.phase, isWaiting = working || (view() === "notice" && ["teaching", "checking"].includes(phase));
  const pause = isIdle() ? POLL_MS : isWaiting ? WAITING_MS : current() ? POLL_MS : WATCHING_MS;
  if (isHolding === isIdle() || performance.now() - polledAt > pause) poll();
  draw();
}

function take(reply) {
  const seen = ({ status, class_changes }) => [status.attempts.filter(each => each.locked).length, class_changes];
  const [before, after] = [state ?? reply, reply].map(seen);
  state = reply;
  if (before[0] !== after[0]) mine = [];
  if (before[1] !== after[1]) {
    [mine, picked] = [[], []];
    if (current()) surprise("The classes have changed, so the keys may have too.");
  }
  if (String(before) !== String(after)) loadPast(0);

  // The question on the screen changes under the user's eyes only if someone else has it.
  const given = reply.questions.filter(question => !isUnsaved(question));
  if (queue[0]?.id === reply.taken && !isUnsaved(queue[0]) && !given.some(q => q.id === reply.taken)) {
    if (current() === queue[0] && !isIdle()) surprise("Someone else has taken that question, so here is another.");
    queue.shift();
  }
  const fresh = new Map(given.map(question => [question.id, question]));
  const isShown = question => question === queue[0] && (question === current() || correcting);
  queue = queue.filter(question => isShown(question) || isUnsaved(question) || fresh.has(question.id));
  for (const question of queue) question.stamp = fresh.get(question.id)?.stamp ?? question.stamp;
  queue.push(...given.filter(question => !queue.some(other => other.id === question.id)));
  for (const { picture } of queue) if (picture) pictureAt(picture);
  for (const address of pictures.keys()) {
    if (![...queue, correcting].some(question => question?.picture === address)) pictures.delete(address);
  }
  draw();
}

function surprise(text) {
  surprisedAt = performance.now();
  remark = text;
}

function loadPast(skipping) {
  send("past", { skipping }, answers => {
    const known = past.filter(question => skipping || isUnsaved(question));
    past = [...known, ...answers.filter(a => !isUnsaved(a) && !known.some(other => other.id === a.id))];
    hasOlder = answers.length === PAST;
    drawPast();
  });
}

/** Send a change to a question, and return its stamp. The server takes it only if it replaces the
 * very answer that this page knows of. If that is not why it refuses, `putBack` is called. */
function change(action, question, body, putBack = () => {}) {
  const stamp = crypto.randomUUID();
  [remark, isRefused] = ["", false];
  send(action, { ...body, question: question.id, replaces: question.stamp, stamp }, take, ({ status, error }) => {
    [remark, isRefused] = [error, true];
    mine = mine.filter(each => each.before.id !== question.id);
    if (status !== 409) putBack();
    loadPast(0);
    poll();
  });
  return stamp;
}

/** Have the server do slow work. A failure is shown, unless its status is `expected`. */
async function work(action, body, expected = []) {
  if (working) return { error: "The server is still busy." };
  [working, remark, isRefused] = [performance.now(), "", false];
  draw();
  const result = await call(action, body);
  if (result.error && !expected.includes(result.status)) [remark, isRefused] = [result.error, true];
  if (!link.cutOff) await new Promise(resolve => send("next", {}, reply => resolve(take(reply)), resolve));
  working = 0;
  draw();
  return result;
}

// What the user does.

/** Return the question on the screen, unless the user cannot have seen it yet. `by` names the key
 * or the pointer that answers, and is empty if the answer took more than one stroke. */
function seenQuestion(by, isSkip) {
  const question = current(), now = performance.now();
  if (!question) return undefined;
  const picture = question.picture && pictureAt(question.picture).dataset.state;
  if (question.picture && picture !== "loaded" && !(isSkip && picture === "failed")) {
    remark = "The picture has not loaded, so that answer was not taken.";
  } else if (now - surprisedAt < SURPRISE_MS || (by && by === lastAnswer.by && now - lastAnswer.at < REPEAT_MS)) {
    remark = "That came too quickly for this input, so it was not taken.";
  } else {
    lastAnswer = { by, at: now };
    return question;
  }
  return draw();
}

function answer(label, by) {
  const before = seenQuestion(by, label === null), isCorrection = Boolean(correcting), ticks = picked;
  if (!before) return;
  const stamp = change("answer", before, { label }, () => {
    if (isCorrection) return;
    past = past.filter(other => other.id !== before.id);
    queue = [{ ...before, ticks }, ...queue.filter(other => other.id !== before.id)];
    surprisedAt = performance.now();
  });
  const now = { ...before, label, stamp };
  // What someone else has changed since is not this page's to undo.
  if (mine.findLast(each => each.before.id === before.id)?.stamp !== before.stamp) {
    mine = mine.filter(each => each.before.id !== before.id);
  }
  mine.push({ before, isCorrection, ticks, stamp });
  if (isCorrection) {
    past = past.map(other => (other.id === now.id ? now : other));
    correcting = null;
  } else {
    queue.shift();
    past.unshift(now);
    hasOlder ||= past.length > 4 * PAST;
    past.length = Math.min(past.length, 4 * PAST);
  }
  closeSearch();
  drawPast();
}

function undo() {
  if (correcting || panel || working || !mine.length) return;
  const { before, isCorrection, ticks, stamp } = mine.pop(), now = { ...before, stamp };
  if (isCorrection) {
    const restored = { ...before, stamp: change("answer", now, { label: before.label }) };
    const earlier = mine.findLast(each => each.before.id === before.id);
    if (earlier) earlier.stamp = restored.stamp;
    past = past.map(other => (other.id === before.id ? restored : other));
    remark = `The correction is undone, so that answer is “${before.label ?? "skipped"}” again.`;
  } else {
    queue.unshift({ ...before, ticks, stamp: change("undo", now, {}) });
    past = past.filter(other => other.id !== before.id);
    lastAnswer.by = "";
  }
  closeSearch();
  drawPast();
}

function choose(choice, by) {
  const question = current();
  if (!choice) return;
  if (choice.isNew) {
    const use = ({ name }) => {
      if (current() === question) choose({ name }, by);
      poll();
    };
    send("class", { name: choice.name }, use, ({ error }) => ([remark, isRefused] = [error, true]));
  } else if (state.status.tags) {
    const isTyped = $("search").value.trim();
    picked = picked.includes(choice.name) && !isTyped
      ? picked.filter(name => name !== choice.name) : [...new Set([...picked, choice.name])];
    closeSearch();
  } else {
    answer(choice.name, by);
  }
}

/** Save the ticked tags. No tag has a key of its own, so that a second Enter answers nothing. */
function confirmTags(by) {
  if (picked.length) answer(picked.join("|"), by);
}

function show(newPanel, question = null) {
  [panel, correcting, remark, isRefused] = [newPanel, question, "", false];
  delete $("course").dataset.key;
  closeSearch();
  scrollTo(0, 0);
}

function closeSearch() {
  $("search").value = "";
  document.activeElement.blur();
  draw();
}

function readResult() {
  resultRead = resultKey();
  draw();
}

function onKey(event) {
  const isSearching = event.target === $("search");
  if (event.key === "Escape") return isSearching ? closeSearch() : show(null);
  if (["course", "classes"].includes(view())) return;
  if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing) {
    if (event.key === "z" && !event.altKey && !isSearching) undo();
    return;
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
    digit === "0" ? answer(state.none, digit) : choose(choices[digit - 1], digit);
  } else if (event.key === "Enter" && state.status.tags && event.target === document.body) {
    confirmTags("");
  } else if (event.key === "ArrowRight") {
    answer(null, event.key);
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
    choose(choices[marked], "");
  }
}

// Drawing.

function draw() {
  drawConnection();
  if (!state) return;
  document.title = `${state.name} · Label`;
  $("name").textContent = state.name;
  for (const id of ["notice", "question", "course", "classes"]) $(id).hidden = id !== view();
  if (view() === "course") drawCourse(state, panel === "course");
  if (view() === "classes") drawClasses(state);
  drawNotice();
  drawQuestion();
  if (isStale($("plot"), [state.status, state.progress])) drawProgress(state);
  $("open-course").className = $("hint").hidden ? "" : "urgent";
  $("open-classes").textContent = state.status.tags ? "Edit the tags" : "Edit the classes";
}

function drawConnection() {
  const waiting = unsaved().length, isSaving = waiting || link.outbox.some(each => each.action === "class");
  const [word, style] = link.cutOff ? ["Cut off", "bad"] : isSaving || working ? ["Saving…", ""]
    : isRefused ? ["Not saved", "bad"] : state ? ["✓ Saved", "good"] : ["Connecting…", ""];
  if ($("saved").textContent !== word) Object.assign($("saved"), { textContent: word, className: style });
  const kept = `${waiting} ${waiting > 1 ? "answers are" : "answer is"} not saved yet. Keep this`
    + " page open: it saves them as soon as it can.";
  const began = (view() === "classes" && working) || link.since;
  const slow = began && performance.now() - began > SLOW_MS && (state?.activity || "The server is slow to reply.");
  const line = link.cutOff ? `${link.cutOff} ${waiting ? kept : ""}` : remark || state?.problem || slow || "";
  if ($("alert").textContent !== line) $("alert").textContent = line;
  $("alert").hidden = !line;
}

function notice() {
  const { phase, labels } = state.status;
  if (working) return { title: "Working…", lines: [state.activity || "The server has been asked."], waits: true };
  if (phase === "certified" && (resultRead !== resultKey() || !labels.open)) {
    const files = `The model is in ${state.run}, and the labels in ${state.labels_file}.`;
    const lines = [state.promise, state.labels, state.setback, [files]].map(part => part.join(" "));
    const button = labels.open && [`Go on with the ${counted(labels.open)} open inputs`, readResult];
    const title = state.status.best.outcome.calibrated ? "The run is calibrated" : "The model is certified";
    return { title, lines, button, isGood: true };
  }
  if (phase === "ready" && !state.activity) {
    const lines = ["You can still correct any of them among the past answers. Showing the result locks them."];
    return { title: "All checks are answered. Show the result?", lines, button: ["Show the result", () => work("finish")] };
  }
  if (isIdle()) {
    return { title: "Resting", lines: ["This page has given its questions back. Press a key or touch it to go on."] };
  }
  const others = `Other pages have the last ${phase === "checking" ? "checks" : "questions"}. They`
    + " come free a minute and a half at most after their people stop.";
  const cause = state.activity || (state.held ? others : phase === "certified"
    ? "Each open input has been skipped, or is on another page." : "The next questions are being chosen.");
  return { title: "Waiting for the next question…", lines: [cause], waits: phase !== "certified" };
}

function drawNotice() {
  const now = view() === "notice" ? notice() : null;
  waitingSince = now?.waits ? waitingSince || performance.now() : 0;
  const seconds = waitingSince && Math.floor((performance.now() - waitingSince) / 1000);
  $("waited").textContent = seconds > 1 ? `${seconds} seconds so far` : "";
  if (!isStale($("notice"), now) || !now) return;
  $("notice").className = now.isGood ? "card good" : "card";
  $("notice-title").textContent = now.title;
  $("notice-text").replaceChildren(...now.lines.filter(Boolean).map(line => make("p", line)));
  const [textContent, onclick] = now.button || [];
  Object.assign($("notice-button"), { hidden: !onclick, textContent, onclick });
  // The focus stops short of a button that cannot be undone, which a second Enter would press.
  if (onclick) $(now.isGood ? "notice-button" : "notice-title").focus();
}

function drawQuestion() {
  const question = current();
  $("undo").disabled = !mine.length;
  $("undo").hidden = Boolean(correcting);
  $("cancel").hidden = !correcting;
  $("hint").hidden = !(state.is_hopeless && state.status.phase === "teaching");
  if (!question) return;
  if (question !== shown) {
    const [kind, why] = correcting
      ? ["Correcting", `The answer so far: ${question.label ?? "skipped"}.`] : PURPOSES[question.kind];
    if (shown) shown.ticks = picked;
    const given = question.label && question.label !== state.none ? question.label.split("|") : [];
    picked = correcting ? given : question.ticks ?? [];
    $("kind").textContent = kind;
    $("why").textContent = why;
    $("example").textContent = /^\d+$/.test(question.example)
      ? question.place?.replace(/.*, /s, "") ?? `row ${question.example}` : question.example;
    $("input").replaceChildren(...inputOf(question.cells, question.picture && pictureAt(question.picture)));
    $("input").scrollTop = 0;
    $("input").className = state.tall ? "tall" : "";
    shown = question;
  }
  const picture = question.picture && (pictureAt(question.picture).dataset.state ?? "loading");
  $("loading").textContent = { loading: "The picture is loading…", failed: "The picture did not load. It is being tried again." }[picture] ?? "";
  drawChoices();
}

function pictureAt(address) {
  const isWanted = picture => pictures.get(address) === picture;
  if (!pictures.has(address)) pictures.set(address, pictureFrom(address, "The picture to label", isWanted, draw));
  return pictures.get(address);
}

function choicesFor(question, typed, descriptions) {
  const all = state.status.classes, likely = question.likeliest.filter(name => all.includes(name));
  if (!typed) {
    // With few classes each keeps its key. A check's likeliest come in the classes' own order.
    const usual = all.length <= KEYS || !likely.length ? all.slice(0, KEYS) : likely;
    return [...new Set([...usual, ...(state.status.tags ? picked : [])])].map(name => ({ name }));
  }
  const wanted = loosely(typed), has = text => wanted.split(" ").every(word => loosely(text).includes(word));
  const rank = name => (loosely(name) === wanted ? 0 : loosely(name).startsWith(wanted) ? 1 : has(name) ? 2 : 3);
  const found = all.filter(name => has(`${name} ${descriptions.get(name) ?? ""}`));
  found.sort((a, b) => rank(a) - rank(b));
  const isKnown = found.length && !rank(found[0]);
  return [...found.slice(0, MATCHES).map(name => ({ name })), ...(isKnown ? [] : [{ name: typed, isNew: true }])];
}

function drawChoices() {
  const question = current(), typed = $("search").value.trim(), { tags, classes } = state.status;
  if (!isStale($("choices"), [question.id, question.label, typed, classes, state.descriptions, picked])) return;
  const descriptions = new Map(state.descriptions);
  choices = choicesFor(question, typed, descriptions);
  const hint = tags ? null : question.label ?? (question.kind === "check" ? null : question.likeliest[0]);
  Object.assign($("confirm"), { hidden: !tags, disabled: !picked.length });
  $("picked").textContent = picked.length ? `Save ${picked.join(", ")}` : "Tick every tag that applies";
  if (tags) $("search").placeholder = "Type to find or add a tag";
  // A new class is never the default, so that a slip of the hand does not add one.
  marked = choices.findIndex(choice => (typed ? !choice.isNew : choice.name === hint));
  $("choices").replaceChildren(...choices.map((choice, place) => {
    const button = make("button", undefined, { role: "option", id: `choice-${place}` });
    const name = choice.isNew ? `Add the ${tags ? "tag" : "class"} “${choice.name}”` : breakable(choice.name);
    button.append(make("kbd", typed || place >= KEYS ? "" : place + 1), make("span", name));
    const description = descriptions.get(choice.name);
    if (description) button.append(make("small", description, { title: description }));
    if (tags) button.setAttribute("aria-checked", picked.includes(choice.name));
    button.onclick = () => choose(choice, "pointer");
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

function drawPast() {
  $("no-past").hidden = past.length > 0;
  $("older").hidden = !hasOlder;
  $("past").replaceChildren(...past.map(question => {
    const button = make("button"), item = make("li");
    if (question.picture) button.append(pictureFrom(question.picture, "", picture => picture.isConnected, undefined, "lazy"));
    const text = question.cells.map(([, cell]) => cell.slice(0, 200)).slice(0, 12).join(" · ");
    const label = `${question.label ?? "(skipped)"}${question.locked ? " (locked)" : ""}`;
    button.append(make("b", label), make("span", text || question.example));
    Object.assign(button, { disabled: question.locked, onclick: () => show(null, { ...question }) });
    item.append(button);
    return item;
  }));
}

function onSignOfLife() {
  const wasIdle = isIdle() || !isHolding;
  activeAt = performance.now();
  if (wasIdle && !isIdle()) poll();
}

link.onChange = drawConnection;
link.extra = () => ({ idle: !(isHolding = !isIdle()), shown: queue[0]?.id });
page.work = work;
page.close = () => {
  if (state.status.phase !== "certified") resultRead = resultKey();
  show(null);
};
$("confirm").onclick = () => confirmTags("");
$("none").onclick = () => answer(state.none, "pointer");
$("skip").onclick = () => answer(null, "pointer");
$("undo").onclick = undo;
$("cancel").onclick = () => show(null);
$("older").onclick = () => loadPast(past.length);
$("open-course").onclick = $("hint-button").onclick = () => show("course");
$("open-classes").onclick = () => show("classes");
$("search").oninput = drawChoices;
// The second click of a double click would land on whatever the first has brought up.
addEventListener("click", event => {
  if (event.detail > 1 && event.target.closest("button:not(#undo)")) event.stopPropagation();
}, true);
for (const name of ["pointermove", "pointerdown", "keydown", "wheel"]) addEventListener(name, onSignOfLife, true);
document.addEventListener("visibilitychange", () => (document.hidden ? poll() : onSignOfLife()));
addEventListener("keydown", onKey);
addEventListener("beforeunload", event => unsaved().length && event.preventDefault());
addEventListener("pagehide", leave);
setInterval(tick, TICK_MS);
poll();
loadPast(0);
