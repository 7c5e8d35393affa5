// Calls to the server. A failure becomes an Error whose message can be shown as it is.

const OFFLINE = "The server does not answer. Start ppvae serve again, and this page goes on.";

/** Sends a file as it is, and any other body as JSON. */
export async function call(method, path, body, options = {}) {
  if (body && !(body instanceof Blob)) {
    body = new Blob([JSON.stringify(body)], { type: "application/json" });
  }
  const response = await fetch(`api/${path}`, { method, body, ...options }).catch((error) => {
    throw error.name === "AbortError" ? error : new Error(OFFLINE);
  });
  const answer = await response.json();
  if (!response.ok) throw new Error(answer.detail);
  return answer;
}
