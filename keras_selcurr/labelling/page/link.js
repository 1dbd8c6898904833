// The page's link to its server. Messages go one at a time, and wait in the outbox until the
// server confirms them, so an answer outlasts a lost connection or a restart.

const RETRY_MS = 1000, TIMEOUT_MS = 10000;
const CUT_OFF = "The page is cut off from its server. Is selcurr-keras label still running?";
const OTHER_PROJECT = "Another project is served at this address now. Serve this one here again.";

export const holder = crypto.randomUUID();
export const link = {
  outbox: [],      // oldest first
  cutOff: "",      // why the first message does not get through
  since: 0,        // when it was first sent
  extra: () => ({}), // what every message says of the page, as it is sent
  onChange: () => {},
};
let sending = null;

/** Post once. The result has the `reply`, or else a `status` and an `error`. */
async function post(action, body, signal) {
  try {
    const response = await fetch(action, {
      method: "POST",
      headers: { "Content-Type": "application/json" },
      body: JSON.stringify({ holder, ...body }),
      keepalive: action === "leave",
      signal,
    });
    if (response.status === 401) return { status: 503, error: OTHER_PROJECT };
    const reply = await response.json();
    return response.ok ? { reply } : { status: response.status, error: reply.error };
  } catch {
    return { status: 503, error: CUT_OFF };
  }
}

/** Queue a message. `then` gets its reply, and `otherwise` the server's refusal. */
export function send(action, body, then, otherwise = () => {}) {
  link.outbox.push({ action, body, then, otherwise });
  sending ??= flush();
  link.onChange();
}

async function flush() {
  while (link.outbox.length) {
    const message = link.outbox[0];
    link.since ||= performance.now();
    const body = { ...link.extra(), ...message.body };
    const result = await post(message.action, body, AbortSignal.timeout(TIMEOUT_MS));
    link.cutOff = result.status >= 500 ? result.error : "";
    if (link.cutOff) {
      link.onChange();
      await new Promise(resolve => setTimeout(resolve, RETRY_MS));
      continue;
    }
    link.outbox.shift();
    link.since = 0;
    try {
      if (result.error) message.otherwise(result);
      else message.then(result.reply);
    } catch (error) {
      reportError(error); // the other messages must still go out
    }
    link.onChange();
  }
  sending = null;
}

/** Ask for work that may be slow, once all answers so far are saved. It is never repeated. */
export async function call(action, body = {}) {
  if (link.cutOff) return { status: 503, error: link.cutOff };
  await sending;
  return post(action, body);
}

export const leave = () => post("leave", {});
