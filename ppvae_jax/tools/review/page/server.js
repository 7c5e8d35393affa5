// Calls to the server. A failure becomes an Error whose message can be shown as it is.

const OFFLINE = "The server does not answer. Start ppvae serve again, and this page goes on.";

// Unlike a cookie, what is stored so never goes to a server on another port.
const token = new URLSearchParams(location.search).get("token");
if (token) localStorage.token = token;
history.replaceState(null, "", location.pathname);

/** Sends a file as it is, and any other body as JSON. An error has the answer's `status`, if any. */
export async function request(method, path, body) {
  if (body && !(body instanceof Blob)) {
    body = new Blob([JSON.stringify(body)], { type: "application/json" });
  }
  const headers = { Authorization: `token ${localStorage.token}` };
  const response = await fetch(`api/${path}`, { method, body, headers }).catch(() => {
    throw new Error(OFFLINE);
  });
  if (response.ok) return response;
  throw Object.assign(new Error((await response.json()).detail), { status: response.status });
}

export const call = async (method, path, body) => (await request(method, path, body)).json();
