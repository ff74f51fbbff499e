// What a module can ask of weir.

import host from "weir:plugin/host@1.0.0";
import script from "weir:plugin/script@1.0.0";

/** The text without lone surrogates, which cannot leave the module. */
export const printable = (text: unknown): string => String(text).toWellFormed();

/** The machine that the module runs on. */
export function node(): { name: string; address: string; timeZone: string } {
  return host.node();
}

/** Adds a whole number to a counter. */
export function count(name: string, amount: number | bigint = 1): void {
  if (amount < 0) throw new RangeError("a counter cannot go down");
  host.count(printable(name), BigInt.asUintN(64, BigInt(amount)));
}

/** Sets a gauge. */
export function gauge(name: string, value: number): void {
  host.gauge(printable(name), Number(value));
}

/** As `JSON.parse`, but an integer whose size is 2^53 or more becomes a `bigint`. */
export function parseExactly(json: string): unknown {
  if (!/\d{16}/.test(json)) return JSON.parse(json);
  return JSON.parse(json, (_, value: unknown, { source = "" }: { source?: string } = {}) =>
    /^-?\d+$/.test(source) && !Number.isSafeInteger(value) ? BigInt(source) : value,
  );
}

/** The earlier text of each key that the current event has changed. */
export const journal: { undo?: Map<string, string | null> | undefined } = {};

function change(key: string, text: string | null): boolean {
  const earlier = script.load(key);
  script.save(key, text);
  if (!(journal.undo ??= new Map()).has(key)) journal.undo.set(key, earlier);
  return earlier !== null;
}

/** Undoes the current event's changes. Removing comes first, so that the earlier values fit. */
export function rollBack(): void {
  for (const key of journal.undo?.keys() ?? []) script.save(key, null);
  for (const [key, text] of journal.undo ?? []) script.save(key, text);
}

/**
 * JSON values that are committed with the events, and survive traps, pushes and restarts. A value
 * is a copy: to change an object, set it again.
 */
export const state = {
  get<T = unknown>(key: string): T | undefined {
    const text = script.load(printable(key));
    return text === null ? undefined : (parseExactly(text) as T);
  },
  has: (key: string): boolean => script.load(printable(key)) !== null,
  /** It throws if the state is full, or the filter is stateless. */
  set(key: string, value: unknown): void {
    change(printable(key), JSON.stringify(value) ?? null);
  },
  delete: (key: string): boolean => change(printable(key), null),
  /** The keys from `start` on, in the order of their UTF-8. */
  *keys(start = ""): Generator<string> {
    for (let page; (page = script.keys(printable(start))).length; start = `${page.at(-1)}\0`) {
      yield* page;
    }
  },
};

export interface Request {
  /** By default GET, or POST if there is a body. */
  method?: string;
  headers?: Record<string, string>;
  body?: string | Uint8Array;
}

export interface Response {
  status: number;
  ok: boolean;
  /** By lower-case name. */
  headers: Map<string, string>;
  body: Uint8Array;
  text(): string;
  json(): unknown;
}

/** Sends a request to an origin that `allow-http` grants, and waits. It throws if nothing answers. */
export function fetch(url: string, { method, headers = {}, body }: Request = {}): Response {
  const response = script.fetch({
    method: printable(method ?? (body === undefined ? "GET" : "POST")),
    url: printable(url),
    headers: Object.entries(headers).map(([name, value]) => [printable(name), printable(value)]),
    body: body instanceof Uint8Array ? body.toHex() : printable(body ?? ""),
    isHex: body instanceof Uint8Array,
  });
  const text = () => new TextDecoder().decode(response.body);
  return {
    status: response.status,
    ok: response.status >= 200 && response.status < 300,
    headers: new Map(response.headers),
    body: response.body,
    text,
    json: (): unknown => JSON.parse(text()),
  };
}
