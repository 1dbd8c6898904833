// Names and texts reach the page through textContent alone, so they stay text.
const $ = (id) => document.getElementById(id);
const NEAR_GATE = -1000;
const SECONDS = 30;
const IS_IT_RUNNING = "Check that selcurr-keras serve is still running, and then";
let model = null;
let asking = new AbortController();

// A row of mixed columns

const fields = () => [...$("cells").querySelectorAll("input, textarea")];

/** Give each column a field, unless these columns have theirs already. */
function showFields(inputs) {
  if ($("cells").dataset.of === JSON.stringify(inputs)) return;
  $("cells").dataset.of = JSON.stringify(inputs);
  $("cells").replaceChildren(...inputs.map(({ name, kind, categories }, place) => {
    const label = Object.assign(document.createElement("label"), { textContent: name });
    const field = label.appendChild(document.createElement(kind === "text" ? "textarea" : "input"));
    const cell = Object.assign(document.createElement("div"), { className: kind });
    cell.append(label);
    field.dataset.column = name;
    field.placeholder = { date: "2024-01-31", time: "14:30" }[kind] ?? kind;
    if (categories) {
      const list = Object.assign(document.createElement("datalist"), { id: `categories-${place}` });
      list.append(...categories.slice(0, 200).map((category) => new Option(category)));
      cell.append(list);
      field.setAttribute("list", list.id);
    }
    cell.append(document.createElement("small"));
    return cell;
  }));
}

/** Have the server find the cells in a text. It gives null if that is only the cell `into`. */
async function rowIn(text, signal, into) {
  const query = into === undefined ? "" : `?into=${encodeURIComponent(into)}`;
  const row = await call(`row${query}`, { method: "POST", body: text, signal });
  const others = row?.left_out.filter(Boolean).map((cell) => cell.slice(0, 40)) ?? [];
  return row && { cells: row.cells, note: others.length ? `Not read: ${others.slice(0, 12).join(", ")}.` : "" };
}

/** Spread a row over all the fields and answer it, or else paste the text into its `field`. */
function pasteRow(text, field) {
  attempt(async (signal) => {
    const row = await rowIn(text, signal, field?.dataset.column);
    if (!row) {
      field.setRangeText(text, field.selectionStart, field.selectionEnd, "end");
      return forget();
    }
    $("whole").value = "";
    for (const each of fields()) each.value = row.cells[each.dataset.column] ?? "";
    return askFields(row.note);
  }, "The row");
}

function askFields(note) {
  const row = Object.fromEntries(fields().map((field) => [field.dataset.column, field.value]));
  ask("The row", () => ({ request: { instances: [row] }, note }));
}

// Showing an answer

function fill(table, header, rows) {
  table.replaceChildren();
  for (const cells of rows.length ? [header, ...rows] : []) {
    const row = table.insertRow();
    for (const cell of cells) {
      row.appendChild(document.createElement(cells === header ? "th" : "td")).textContent = cell;
    }
  }
}

/** Show how each cell was `read`, or with nothing read, the columns of a vector. */
function showCells(about, read = []) {
  const said = new Map(read);
  for (const field of fields()) {
    const words = said.get(field.dataset.column);
    field.closest("#cells > div").lastChild.textContent = words ? `Read as ${words}` : "";
  }
  const names = (about?.features ?? []).filter((_, place) => !about.unread_features?.includes(place));
  const rows = about?.kind !== "vector" ? [] : read.length ? read : names.map((name) => [name, ""]);
  fill($("values"), ["Column", read.length ? "Read as" : ""], rows);
  $("columns").hidden = !rows.length;
  $("columns").open ||= read.length > 0;
}

/** `state` is waiting, error, accepted or passed. */
function show(state, verdict, why = "") {
  $("answer").className = state;
  $("verdict").textContent = verdict;
  $("reason").textContent = why;
  for (const id of ["note", "classes", "score", "probabilities"]) $(id).replaceChildren();
  $("details").hidden = true;
  $("answer").hidden = false;
  if (state === "error") $("answer").scrollIntoView({ block: "nearest" });
}

const tagsIn = (text) => text.split("|").filter(Boolean).join(", ");
const rounded = (share) =>
  (share > 0.999 ? "over 99.9%" : share < 0.001 ? "under 0.1%" : `${(100 * share).toFixed(1)}%`);
const likeliest = (answer, about) =>
  about.classes.map((name, place) => [name, answer.probabilities[place]]).sort((a, b) => b[1] - a[1]);

function reason(answer, threshold, about) {
  if (answer.unproven && !answer.accept) {
    return `The model's best guess is ${answer.label || "no tag"}, but ${answer.unproven}. The model ` +
      "leans on that, and too few rows like this one have been checked to vouch for its answer.";
  }
  if (answer.confidence <= NEAR_GATE || answer.foreign) {
    const why = answer.foreign ? "It is unlike the examples that the model was trained on."
      : "It lies at the edge of what the model was trained on.";
    return answer.accept ? `${why} The model is set to accept such inputs all the same.` : why;
  }
  const named = about.accept ? tagsIn(answer.label) || "no tag" : answer.label;
  if (about.costs && threshold !== null) {
    const limit = answer.confidence >= 0 && about.certificate ? ", but not sure enough for the promise"
      : ", and a review is expected to cost less";
    return answer.accept ? "This answer is expected to cost less than a review, and than any other."
      : `The cheapest answer would be ${named}${limit}.`;
  }
  if (answer.accept && !about.classes.includes(answer.label) && about.hierarchy) {
    return "The model is sure enough of this parent, but of no class below it. A person should choose that.";
  }
  if (answer.accept) {
    return threshold > NEAR_GATE ? "The model rates this answer as reliable enough to use unchecked."
      : "The model is set to accept such an answer, however unsure it is.";
  }
  const guess = `The model's best guess is ${named}`;
  if (threshold === null) return `${guess}, which is never automated.`;
  return `${guess}. It rates this guess as less reliable than the answers that it may give alone, ` +
    "so a person should check it.";
}

function showTags(answer, about, note) {
  const [given, unsure] = [answer.label, answer.unsure ?? ""].map(tagsIn);
  const why = reason(answer, about.threshold, about);
  if (about.accept === "whole" || answer.foreign) {
    show(answer.accept ? "accepted" : "passed",
      answer.accept ? `Accepted: ${given || "no tag"}` : "Passed on to a person", why);
  } else {
    show(given || !unsure ? "accepted" : "passed", given ? `Given: ${given}` : "No tag is given",
      unsure ? `For a person to check: ${unsure}.` : "No other tag is likely.");
  }
  $("note").textContent = note;
  if (answer.foreign) return;
  const shown = likeliest(answer, about).filter(([, share], place) => place < 3 || share >= 0.1);
  fill($("classes"), ["Likeliest tags", "Probability"], shown.map(([name, share]) => [name, rounded(share)]));
}

function showNumber(answer, about, note) {
  const label = answer.label.toLocaleString("en", { maximumSignificantDigits: 6 });
  show(answer.accept ? "accepted" : "passed", answer.accept ? `Accepted: ${label}` : "Passed on to a person",
    reason({ ...answer, label }, about.threshold, about));
  $("note").textContent = note;
  if (answer.foreign) return;
  const distance = about.tolerance.endsWith("%") ? `${about.tolerance} of the truth` : about.tolerance;
  $("reason").append(` It puts the chance that the answer is off by at most ${distance} at ` +
    `${rounded(answer.probabilities[0])}.`);
}

function showAnswer(answer, about, note = "") {
  if (about.accept) return showTags(answer, about, note);
  if (about.tolerance) return showNumber(answer, about, note);
  const own = new Map(Object.entries(about.class_thresholds ?? {}));
  const threshold = own.has(answer.label) ? own.get(answer.label) : about.threshold;
  if (answer.accept) show("accepted", `Accepted: ${answer.label}`, reason(answer, threshold, about));
  else show("passed", "Passed on to a person", reason(answer, threshold, about));
  $("note").textContent = note;
  if (answer.foreign) return; // its probabilities mean nothing

  const ranked = likeliest(answer, about).slice(0, 3);
  // The decision goes by another score, so a high probability beside an abstention would mislead.
  fill($(answer.accept ? "classes" : "probabilities"), ["Likeliest classes", "Probability"],
    ranked.map(([name, share]) => [name, rounded(share)]));
  if (!answer.accept) {
    fill($("classes"), [about.costs ? "Likeliest classes, in order" : "Best guesses, in order"], ranked.map(([name]) => [name]));
  }
  if (threshold !== null && Math.min(threshold, answer.confidence) > NEAR_GATE) {
    const [score, least] = [answer.confidence, threshold].map((x) => Number(x.toPrecision(5)));
    $("score").textContent = `Its reliability score, or confidence, is ${score}, and an answer is ` +
      `accepted from ${least} up. `;
  }
  $("score").append("The probabilities compare the classes with one another. They can be high for " +
    "an input that is passed on, and low for one that is accepted.");
  $("details").hidden = false;
}

// Asking the server

async function call(url, options) {
  let response, reply;
  try {
    response = await fetch(url, options);
    // A row that is not finite has the confidence -Infinity, which strict JSON lacks.
    reply = JSON.parse((await response.text()).replace('"confidence":-Infinity', '"confidence":null'));
  } catch {
    const status = response ? ` (status ${response.status})` : "";
    throw new Error(`The server cannot be reached${status}. ${IS_IT_RUNNING} ${nextStep()}.`);
  }
  if (!response.ok) throw new Error(reply.error);
  return reply;
}

const nextStep = () => (model ? "try again" : "reload this page");

async function describe(signal) {
  const about = (model = await call("about", { signal }));
  const { promises, kind } = about;
  document.title = $("name").textContent = `${about.name}, version ${about.version}`;
  $("promise").textContent = promises.join(" ")
    || "It accepts its surest answers and passes the rest on. Its error rate is not certified.";
  $("prompt").textContent = kind === "text" ? "Type a text."
    : "Paste a row of your table, or type its numbers with commas between them.";
  $("form").hidden = kind === "image" || kind === "table";
  $("row").hidden = kind !== "table";
  showFields(about.inputs ?? []);
  $("drop").hidden = kind !== "image";
  if (kind !== "image") $("sent").hidden = true;
  showCells(about);
  return about;
}

/** Withdraw the verdict and any request in hand, since they belong to an earlier input. */
function forget() {
  asking.abort();
  asking = new AbortController();
  $("answer").hidden = true;
  showCells(model);
}

/** Do `work` with the server, for a limited time. `subject` names the input in an error. */
async function attempt(work, subject) {
  forget();
  const own = asking;
  const timer = setTimeout(() => own.abort(), 1000 * SECONDS);
  show("waiting", "Waiting for the server…");
  try {
    await work(own.signal);
  } catch (error) {
    const late = `The server has not answered in ${SECONDS} seconds, and may be busy. ` +
      `${IS_IT_RUNNING} ${nextStep()}.`;
    const why = own.signal.aborted ? late : error.message.replace(/^(Instance|The request, row) 0\b/, () => subject);
    if (own === asking) show("error", "Error: no answer", why);
  } finally {
    clearTimeout(timer);
  }
}

function ask(subject, question) {
  const kind = model.kind, inputs = JSON.stringify(model.inputs);
  return attempt(async (signal) => {
    const about = await describe(signal);
    if (about.kind !== kind || JSON.stringify(about.inputs) !== inputs) {
      throw new Error("The server has another model now, which takes other inputs. Give it one of those.");
    }
    const { request, note } = await question(signal);
    const url = `v1/models/${encodeURIComponent(about.name)}/versions/${about.version}:predict` +
      (about.kind === "text" ? "" : "?read");
    const reply = await call(url, { method: "POST", body: JSON.stringify(request), signal });
    signal.throwIfAborted();
    // A browser cannot show every format, nor what the model makes of transparency or depth.
    if (about.kind !== "image") showCells(about, reply.read);
    else if (reply.read) $("picture").src = `data:image/jpeg;base64,${reply.read}`;
    showAnswer({ ...reply.predictions[0], unproven: reply.unproven }, about, note);
    $("answer").scrollIntoView({ block: "nearest" });
  }, subject);
}

function askPicture(file) {
  URL.revokeObjectURL($("picture").src);
  $("picture").hidden = true;
  $("picture").src = URL.createObjectURL(file);
  $("filename").textContent = file.name;
  $("sent").hidden = false;
  ask(file.name, () => new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onerror = () => reject(new Error(`${file.name} cannot be opened. Give one picture file.`));
    reader.onload = () => resolve({
      request: {
        signature_name: "encoded",
        instances: [{ b64: file.size ? reader.result.split(",").pop() : "" }],
      },
    });
    reader.readAsDataURL(file);
  }));
}

$("form").onsubmit = (event) => {
  event.preventDefault();
  const text = $("text").value;
  ask("The input", async (signal) => {
    const { cells, note } = model.kind === "text" ? { cells: text } : await rowIn(text, signal);
    return { request: { instances: [cells] }, note };
  });
};
$("row").onsubmit = (event) => {
  event.preventDefault();
  if ($("whole").value.trim()) pasteRow($("whole").value);
  else askFields();
};
$("row").onpaste = (event) => {
  const text = event.clipboardData.getData("text"), isCell = event.target !== $("whole");
  if (isCell && !/[\t\n,;|]/.test(text.trim())) return;
  event.preventDefault();
  if (!isCell) $("whole").value = text;
  pasteRow(text, isCell ? event.target : undefined);
};
$("text").oninput = $("row").oninput = forget;
$("cells").oninput = () => ($("whole").value = "");
$("picture").onload = () => ($("picture").hidden = false);
$("choose").onclick = () => $("file").click();
$("file").onchange = () => {
  const [file] = $("file").files;
  $("file").value = ""; // or choosing the same file again would be no change
  if (file) askPicture(file);
};
// What is dragged from the page itself is no new input.
document.ondragstart = (event) => model?.kind === "image" && event.preventDefault();
document.ondragover = (event) => event.preventDefault();
document.ondrop = (event) => {
  const { files } = event.dataTransfer;
  const readsPictures = model?.kind === "image";
  if (!files.length && !readsPictures) return; // text that is dragged into the box
  event.preventDefault();
  if (!model) return;
  if (readsPictures && files.length === 1) return askPicture(files[0]);
  forget();
  $("sent").hidden = true;
  show("error", "Error: no answer", readsPictures ? "Drop one picture file at a time."
    : "This page takes no files for this model. Paste the input into the box.");
};
attempt(async (signal) => {
  await describe(signal);
  $("answer").hidden = true;
});
