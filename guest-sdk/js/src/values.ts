// Values to and from the JSON of wit/text.wit.

import text from "weir:plugin/text@1.0.0";

/** A msgpack extension value. */
export class Extension {
  constructor(
    readonly type: number,
    readonly data: Uint8Array,
  ) {}
}

/** A number to be written as a float even if it is whole: `new Float(5)` is `5.0`. */
export class Float {
  constructor(readonly value: number) {}
}

/** What a field holds. An integer whose size is 2^53 or more is a `bigint`. */
export type Value =
  null | boolean | number | bigint | string | Uint8Array | Extension | Value[] | Fields;
export interface Fields {
  [key: string]: Value;
}

/** An object in which any key is an ordinary one, `__proto__` too. */
export type Table<T> = Record<string, T>;
export const table = <T>(): Table<T> => Object.create(null) as Table<T>;

let marker: string | undefined;

export function parse(json: string): unknown {
  const mark = (marker ??= text.marker());
  // A column with only simple values ends so, and searching costs more than parsing does.
  if (json.endsWith("],{}]") && json.startsWith("[[")) return JSON.parse(json);
  if (!json.includes(mark)) return JSON.parse(json);
  return JSON.parse(json, (_, value: unknown) => {
    if (typeof value !== "string" || !value.startsWith(mark)) return value;
    const [letter, content] = [value[mark.length], value.slice(mark.length + 1)];
    if (letter === "i") return BigInt(content);
    if (letter === "f") return Number(content);
    const bytes = Uint8Array.fromHex(content);
    return letter === "b" ? bytes : new Extension(((bytes[0] ?? 0) << 24) >> 24, bytes.slice(1));
  });
}

const marked = (letter: string, content: string) => (marker ??= text.marker()) + letter + content;

/** A copy that `JSON.stringify` writes exactly, and that later changes to the value do not reach. */
export function freeze(value: unknown, holders: object[] = []): unknown {
  switch (typeof value) {
    case "string":
    case "boolean":
    case "undefined":
      return value;
    case "number":
      return Math.abs(value) <= Number.MAX_SAFE_INTEGER ? value : marked("f", String(value));
    case "bigint":
      if (value >= -(2n ** 63n) && value < 2n ** 64n) return marked("i", String(value));
      throw new RangeError("an event cannot hold an integer of more than 64 bits");
    case "object": {
      if (value === null) return null;
      // QuickJS traps at the end of its stack, where other engines throw.
      if (holders.includes(value))
        throw new TypeError("an event cannot hold a value that holds itself");
      holders.push(value);
      const frozen = freezeObject(value, holders);
      holders.pop();
      return frozen;
    }
    default:
      throw new TypeError(`an event cannot hold a ${typeof value}`);
  }
}

function freezeObject(value: object, holders: object[]): unknown {
  if (Array.isArray(value)) return value.map((item) => freeze(item, holders));
  const prototype: unknown = Object.getPrototypeOf(value);
  if (prototype !== Object.prototype && prototype !== null) {
    if (value instanceof Uint8Array) return marked("b", value.toHex());
    if (value instanceof Float) return marked("f", String(value.value));
    if (value instanceof Extension)
      return marked("x", Uint8Array.of(value.type).toHex() + value.data.toHex());
    if (value instanceof Map) return freezeObject(Object.fromEntries(value) as object, holders);
    if (value instanceof Set) return freezeObject([...value], holders);
    if (value instanceof Promise) throw new TypeError("an event cannot hold a promise");
    if ("toJSON" in value && typeof value.toJSON === "function") {
      return freeze((value as { toJSON(): unknown }).toJSON(), holders);
    }
  }
  const copy = table();
  for (const key of Object.keys(value)) {
    const item = (value as Table<unknown>)[key];
    copy[key] = typeof item === "string" ? item : freeze(item, holders);
  }
  return copy;
}

/** Copies arrays, plain objects and bytes, at every level. */
export function clone(value: unknown): unknown {
  if (typeof value !== "object" || value === null) return value;
  if (Array.isArray(value)) return value.map(clone);
  if (value instanceof Uint8Array) return value.slice();
  const prototype: unknown = Object.getPrototypeOf(value);
  if (prototype !== Object.prototype && prototype !== null) return value;
  return Object.fromEntries(Object.entries(value).map(([key, item]) => [key, clone(item)]));
}
