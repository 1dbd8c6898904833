// Names and texts reach the page through textContent alone, so they stay text.
const $ = (id) => document.getElementById(id);
const percent = (share) => `${Number((100 * share).toPrecision(3))}%`;
const NEAR_GATE = -1000;
let latest = 0;

async function call(url, options) {
  const response = await fetch(url, options);
  // A row that is not finite has the confidence -Infinity, which strict JSON lacks.
  const text = await response.text();
  const reply = JSON.parse(text.replace('"confidence":-Infinity', '"confidence":null'));
  if (!response.ok) throw new Error(reply.error);
  return reply;
}

async function describe() {
  const about = await call("about");
  const { certificate, kind, features } = about;
  document.title = $("name").textContent = `${about.name}, version ${about.version}`;
  $("promise").textContent = certificate
    ? `With ${percent(1 - certificate.delta)} confidence, at most ${percent(certificate.max_risk)} ` +
      "of its accepted answers are wrong, on inputs like those that it was certified on."
    : "It accepts its surest answers and passes the rest on. Its error rate is not certified.";
  $("prompt").textContent = kind === "text" ? "Type a text."
    : `Type a row of numbers, with commas between them${features ? `: ${features.join(", ")}` : ""}.`;
  $("form").hidden = kind === "image";
  $("drop").hidden = kind !== "image";
  return about;
}

function reason(answer, about) {
  const threshold = new Map(Object.entries(about.class_thresholds ?? {})).get(answer.label);
  const score = () => `Its confidence is ${answer.confidence.toPrecision(3)}, and the threshold is ` +
    `${(threshold ?? about.threshold).toPrecision(3)}.`;
  if (answer.foreign) return "It is unlike the examples that the model was trained on.";
  if (answer.confidence <= NEAR_GATE) return "It lies at the edge of what the model was trained on.";
  if (answer.accept) return about.threshold > NEAR_GATE ? score() : "";
  if (threshold === null) return `Its best guess is ${answer.label}, which is never automated.`;
  return `The model is not sure enough of ${answer.label}. ${score()}`;
}

function show(verdict, why, accepted = false, classes = []) {
  $("verdict").textContent = verdict;
  $("reason").textContent = why;
  $("answer").className = accepted ? "accepted" : "";
  $("classes").replaceChildren();
  for (const [name, probability] of classes) {
    const row = $("classes").insertRow();
    row.insertCell().textContent = name;
    row.insertCell().textContent = `${(100 * probability).toFixed(1)}%`;
  }
  $("table").hidden = !classes.length;
  $("answer").hidden = false;
}

async function ask(request) {
  const turn = ++latest;
  try {
    const about = await describe();
    const url = `v1/models/${encodeURIComponent(about.name)}/versions/${about.version}:predict`;
    const body = JSON.stringify(await request(about));
    const [answer] = (await call(url, { method: "POST", body })).predictions;
    const ranked = about.classes.map((name, place) => [name, answer.probabilities[place]]);
    ranked.sort((a, b) => b[1] - a[1]);
    const verdict = answer.accept ? `Accepted: ${answer.label}` : "Passed on to a person";
    // The probabilities of a foreign input mean nothing.
    const shown = ranked.slice(0, answer.foreign ? 0 : 3);
    if (turn === latest) show(verdict, reason(answer, about), answer.accept, shown);
  } catch (error) {
    if (turn === latest) show("No answer", error.message);
  }
}

function askPicture(file) {
  if (!file || $("drop").hidden) return;
  URL.revokeObjectURL($("picture").src);
  $("picture").src = URL.createObjectURL(file);
  ask(() => new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onerror = () => reject(reader.error);
    reader.onload = () => resolve({
      signature_name: "encoded",
      instances: [{ b64: reader.result.split(",").pop() }],
    });
    reader.readAsDataURL(file);
  }));
}

$("form").onsubmit = (event) => {
  event.preventDefault();
  const text = $("text").value;
  const numbers = text.trim().split(/\s*[,;]\s*|\s+/).map((cell) => (cell ? Number(cell) : null));
  ask((about) => ({ instances: [about.kind === "text" ? text : numbers] }));
};
$("picture").onload = $("picture").onerror = (event) => ($("picture").hidden = event.type === "error");
$("file").onchange = () => askPicture($("file").files[0]);
document.ondragover = (event) => event.preventDefault();
document.ondrop = (event) => {
  if (!event.dataTransfer.files.length) return;
  event.preventDefault();
  askPicture(event.dataTransfer.files[0]);
};
describe().catch((error) => show("No answer", error.message));
