/**
 * Write weir modules in JavaScript or TypeScript.
 *
 * ```js
 * import * as weir from "weir";
 *
 * export default weir.filter((event) => {
 *   if (event.get("path") === "/healthz") return null;
 *   return event.set("status_class", `${Math.floor(event.number("status") / 100)}xx`);
 * });
 * ```
 *
 * An event is a lazy map: a field is fetched when it is read, and the fields that a filter leaves
 * alone keep their bytes. An exception makes a dead letter of that event alone.
 */

export { Event, type Label } from "./event.ts";
export { count, fetch, gauge, node, state, type Request, type Response } from "./host.ts";
export { filter, output, source, Reject, Retry } from "./module.ts";
export type { Filter, Output, Polled, Results, Source } from "./module.ts";
export { ConfigError, option, type Option } from "./options.ts";
export { Extension, Float, type Fields, type Value } from "./values.ts";
