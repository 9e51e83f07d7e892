/** @import { PageRequests } from "./requests.js" */

// Unlike the cookie, storage belongs to this port alone.
const csrfKey = "csrfToken";
const mostMegabytes = 48;

/** The server does not know this browser, or cannot be reached. */
export class Disconnected extends Error {}

/**
 * @param {string} path
 * @param {object} body
 * @param {RequestInit} [options]
 */
async function post(path, body, options) {
  const json = JSON.stringify(body);
  // The server would hang up, which looks as if it had stopped.
  if (new Blob([json]).size > mostMegabytes << 20)
    throw new Error(`A request may have ${mostMegabytes} MiB. Send fewer or smaller images.`);
  const response = await fetch(path, {
    ...options,
    method: "POST",
    headers: {
      "Content-Type": "application/json",
      "X-Lockstep-CSRF": localStorage.getItem(csrfKey) ?? "",
    },
    body: json,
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
 * @param {RequestInit} [options]
 */
export async function request(method, params, options) {
  const { result } = await post(`/api/${method}`, params, options);
  return /** @type {PageRequests[Method][1]} */ (result);
}

/** @param {string} digest */
export async function readBlob(digest) {
  return (await request("blob/read", { digest })).text;
}
