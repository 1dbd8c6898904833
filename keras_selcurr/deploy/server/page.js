// Names and texts reach the page through textContent alone, so they stay text.
const $ = (id) => document.getElementById(id);
const NEAR_GATE = -1000;
const SECONDS = 30;
const IS_IT_RUNNING = "Check that selcurr-keras serve is still running, and then";
let model = null;
let asking = new AbortController();

// Reading a pasted row

const plain = (name) => name.trim().toLowerCase().replace(/[\s-]/g, "_");

/** Split a line at its own kind of separator. An empty cell keeps its place. */
function cellsOf(line) {
  const unquoted = line.replace(/"[^"]*"/g, "");
  const separator = ["\t", ";", ","].find((each) => unquoted.includes(each));
  if (!separator) return line.trim().split(/\s+/);
  const cell = new RegExp(`${separator}( *(?:"[^"]*")+ *|[^${separator}]*)`, "g");
  return [...(separator + line).matchAll(cell)].map(([, text]) => text.trim().replace(/^"(.*)"$/s, "$1"));
}

/** Whether a cell can be the value of a feature. The server reads it, as its column was learnt. */
const isValue = (cell) => /^(true|false|[^\p{L}]*\d(e[+-]?\d+)?[^\p{L}]*)$/iu.test(cell);

/** Find the one cell too many that is the row's label, or return -1. */
function placeOfLabel(cells, classes) {
  const known = new Set(classes.map(plain));
  const isClass = (cell) => known.has(plain(cell)) || known.has(cell.replace(/[.,]0+$/, ""));
  const named = cells.findIndex((cell) => isClass(cell) && !isValue(cell));
  if (named >= 0) return named;
  const [first, last] = [isClass(cells[0]), isClass(cells.at(-1)) || !cells.at(-1)];
  return first === last ? -1 : first ? 0 : cells.length - 1;
}

/** Pick the model's cells from what was pasted: a row, perhaps with its label or its header. */
function pastedCells(text, about) {
  const count = about.input?.shape[0] ?? about.features?.length;
  const lines = text.replace(/^\s*\[+|\]+\s*$/g, "").split("\n").filter((line) => line.trim());
  const rows = lines.map(cellsOf);
  const header = (rows[0] ?? []).map(plain);
  const lacking = about.features?.filter((name, place) =>
    !header.includes(plain(name)) && !about.unread_features?.includes(place));
  if (rows.length === 2 && lacking && lacking.length < count - (about.unread_features?.length ?? 0)) {
    if (lacking.length) throw new Error(`The header lacks the column ${lacking[0]}.`);
    if (rows[1].length !== header.length) {
      throw new Error(`The header has ${header.length} columns, but the row has ${rows[1].length}.`);
    }
    return { cells: about.features.map((name) => rows[1][header.indexOf(plain(name))] ?? "") };
  }
  if (rows.length > 1 && count > 1 && rows[0].length >= count) {
    throw new Error("Give one row at a time. For a whole table, use selcurr-keras predict.");
  }
  // A long row may be wrapped, and then its lines can end in a separator.
  const cells = rows.flatMap((row, line) => (lines[line + 1] && !row.at(-1) ? row.slice(0, -1) : row));
  const place = cells.length === count + 1 ? placeOfLabel(cells, about.classes) : -1;
  if (place >= 0) {
    const [label] = cells.splice(place, 1);
    return { cells, note: label && `${label} was taken for the row's label, and left out.` };
  }
  const label = cells.find((cell) => about.classes.includes(cell) && !isValue(cell));
  const given = cells.length - (label ? 1 : 0);
  if (!count || given === count) return { cells };
  const sizes = `The model reads ${count} values, but the row has ${given}${label ? " and a label" : ""}.`;
  throw new Error(given < count
    ? `${sizes} Nothing is left for ${columnName(about, given)}: look for a missing value there or before it.`
    : `${sizes} Remove any label or other column, or paste the table's header above the row.`);
}

const columnName = (about, place) => about.features?.[place] ?? `feature ${place}`;

function rowOf(text, about) {
  const { cells, note } = pastedCells(text, about);
  const row = Object.fromEntries(cells.map((cell, place) => [columnName(about, place), cell]));
  return { request: { instances: [row] }, note };
}

// A row of mixed columns

const fields = () => [...$("cells").querySelectorAll("input, textarea")];

/** Give each column a field, unless these columns have theirs already. */
function showFields(inputs) {
  if ($("cells").dataset.of === JSON.stringify(inputs)) return;
  $("cells").dataset.of = JSON.stringify(inputs);
  $("cells").replaceChildren(...inputs.map(({ name, kind, categories }, place) => {
    const label = Object.assign(document.createElement("label"), { className: kind, textContent: name });
    const field = label.appendChild(document.createElement(kind === "text" ? "textarea" : "input"));
    field.dataset.column = name;
    field.placeholder = { date: "2024-01-31", time: "14:30" }[kind] ?? kind;
    if (categories) {
      const list = Object.assign(document.createElement("datalist"), { id: `categories-${place}` });
      list.append(...categories.slice(0, 200).map((category) => new Option(category)));
      label.append(list);
      field.setAttribute("list", list.id);
    }
    return label;
  }));
}

/** Spread a pasted header and row over the fields. Any other text is pasted as usual. */
function pasteRow(event) {
  const [first, ...rest] = event.clipboardData.getData("text").trimStart().split("\n");
  const header = cellsOf(first).map(plain);
  const places = fields().map((field) => header.indexOf(plain(field.dataset.column)));
  if (!rest.join("").trim() || places.filter((place) => place >= 0).length < 2) return;
  event.preventDefault();
  forget();
  const cells = cellsOf(rest.join("\n").replace(/[\r\n]+$/, ""));
  const lacking = fields()[places.indexOf(-1)];
  if (lacking || cells.length !== header.length) {
    return show("error", "Error: no answer", lacking ? `The header lacks the column ${lacking.dataset.column}.`
      : `The header has ${header.length} columns, but what follows has ${cells.length}. Paste one row.`);
  }
  fields().forEach((field, column) => (field.value = cells[places[column]].replaceAll('""', '"')));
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

function showColumns(about, numbers) {
  const rows = (about.features ?? []).map((name, place) => [name, numbers?.[place] ?? ""]);
  fill($("values"), ["Column", numbers ? "Read as" : ""], rows);
  $("columns").hidden = !rows.length;
}

/** `state` is waiting, error, accepted or passed. */
function show(state, verdict, why = "") {
  $("answer").className = state;
  $("verdict").textContent = verdict;
  $("reason").textContent = why;
  for (const id of ["note", "classes", "score", "probabilities"]) $(id).replaceChildren();
  $("details").hidden = true;
  $("answer").hidden = false;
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

function showAnswer(answer, about, note = "") {
  if (about.accept) return showTags(answer, about, note);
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
  showColumns(about);
  return about;
}

/** Withdraw the verdict and any request in hand, since they belong to an earlier input. */
function forget() {
  asking.abort();
  asking = new AbortController();
  $("answer").hidden = true;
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
  return attempt(async (signal) => {
    const about = await describe(signal);
    const { request, note } = await question(about);
    const url = `v1/models/${encodeURIComponent(about.name)}/versions/${about.version}:predict` +
      (["vector", "table"].includes(about.kind) ? "?read" : "");
    const reply = await call(url, { method: "POST", body: JSON.stringify(request), signal });
    signal.throwIfAborted();
    showColumns(about, reply.read);
    showAnswer({ ...reply.predictions[0], unproven: reply.unproven }, about, note);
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
  ask("The input", (about) =>
    (about.kind === "text" ? { request: { instances: [text] } } : rowOf(text, about)));
};
$("row").onsubmit = (event) => {
  event.preventDefault();
  const row = Object.fromEntries(fields().map((field) => [field.dataset.column, field.value]));
  ask("The row", () => ({ request: { instances: [row] } }));
};
$("row").onpaste = pasteRow;
$("text").oninput = $("row").oninput = forget;
$("picture").onload = () => ($("picture").hidden = false);
$("choose").onclick = () => $("file").click();
$("file").onchange = () => {
  const [file] = $("file").files;
  $("file").value = ""; // or choosing the same file again would be no change
  if (file) askPicture(file);
};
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
