// Talking to the server, in the AI SDK's protocol.

const BASE = location.pathname.replace(/\/?$/, "/");

/** What this browser remembers. It is kept apart for each server that is mounted on the site. */
const remembered = {
  get: (name) => JSON.parse(localStorage.getItem(BASE + name)),
  set: (name, value) => localStorage.setItem(BASE + name, JSON.stringify(value)),
};

/** The server has answered with an error. Any other failure of a request is one of the connection. */
class Refusal extends Error {
  constructor(status, words) {
    super(words);
    this.status = status;
  }
}

async function request(method, path, { body, signal } = {}) {
  for (;;) {
    const token = remembered.get("token");
    const headers = { "content-type": "application/json", ...(token && { authorization: `Bearer ${token}` }) };
    const response = await fetch(BASE + path, { method, headers, signal, body: JSON.stringify(body) });
    if (response.ok) return response;
    if (response.status !== 401) {
      const isOurs = response.headers.get("content-type")?.startsWith("text/plain"); // A proxy sends a page.
      throw new Refusal(response.status, isOurs ? await response.text() : `The server answered ${response.status}.`);
    }
    if (token === remembered.get("token")) await askForToken(token ? "The server did not accept that token." : "");
  }
}

const getJson = async (path, signal) => parseJson(await (await request("GET", path, { signal })).text());

let tokenQuestion = null;

/** All requests that lack the token wait for one dialog. */
function askForToken(problem) {
  const dialog = byId("sign-in");
  return (tokenQuestion ??= new Promise((resolve) => {
    byId("token-problem").textContent = problem;
    dialog.onclose = () => tokenQuestion && !dialog.open && dialog.showModal();
    dialog.onsubmit = (event) => {
      event.preventDefault();
      const token = byId("token").value.trim();
      if (/[^ -~]/.test(token)) return void (byId("token-problem").textContent = "A token has only ASCII characters.");
      remembered.set("token", token);
      byId("token").value = "";
      tokenQuestion = null;
      dialog.close();
      resolve();
    };
    dialog.showModal();
  }));
}

/** The chunks of a stream. One that ends before `[DONE]` is a lost connection. */
async function* chunksIn(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = ""; ;) {
    const { value, done } = await reader.read();
    if (done) throw new TypeError("The stream broke off.");
    const lines = value.split("\n");
    lines[0] = rest + lines[0];
    rest = lines.pop();
    for (const line of lines) {
      if (line === "data: [DONE]") return;
      if (line.startsWith("data: ")) yield parseJson(line.slice(6));
    }
  }
}

/** `crypto.randomUUID` is missing on a page that is served over plain HTTP. */
const randomId = () =>
  Array.from(crypto.getRandomValues(new Uint8Array(16)), (byte) => byte.toString(16).padStart(2, "0")).join("");
