/** @import { PageRequests } from "./requests.js" */

// Unlike the cookie, storage belongs to this port alone.
const csrfKey = "csrfToken";

/** The server does not know this browser, or cannot be reached. */
export class Disconnected extends Error {}

/**
 * @param {string} path
 * @param {object} body
 */
async function post(path, body) {
  const response = await fetch(path, {
    method: "POST",
    headers: {
      "Content-Type": "application/json",
      "X-Lockstep-CSRF": localStorage.getItem(csrfKey) ?? "",
    },
    body: JSON.stringify(body),
  }).catch(() => {
    throw new Disconnected("The server has stopped.");
  });
  /** @type {unknown} */
  const parsed = await response.json();
  const reply =
    /** @type {{ result?: unknown, csrfToken?: string, error?: { message: string } }} */ (parsed);
  if (reply.error)
    throw new ([401, 503].includes(response.status) ? Disconnected : Error)(reply.error.message);
  return reply;
}

/** @param {string} bootstrap */
export async function logIn(bootstrap) {
  localStorage.setItem(csrfKey, (await post("/login", { bootstrap })).csrfToken ?? "");
}

/**
 * @template {keyof PageRequests} Method
 * @param {Method} method
 * @param {PageRequests[Method][0]} params
 */
export async function request(method, params) {
  return /** @type {PageRequests[Method][1]} */ ((await post(`/api/${method}`, params)).result);
}

/** @param {string} digest */
export async function readBlob(digest) {
  return (await request("blob/read", { digest })).text;
}
