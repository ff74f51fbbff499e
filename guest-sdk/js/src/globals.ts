// The few globals beyond the language that QuickJS lacks and that libraries count on.

import host from "weir:plugin/host@1.0.0";
import script from "weir:plugin/script@1.0.0";
import { printable } from "./host.ts";

/** A module's top level runs when it is built, where weir's imports would trap. */
let isRunning = false;
const LARGEST_DRAW = 1 << 16;

function show(value: unknown): string {
  if (typeof value !== "object" || value === null) return String(value);
  if (value instanceof Error) return `${String(value)}\n${value.stack}`;
  try {
    return JSON.stringify(value);
  } catch {
    return Object.prototype.toString.call(value);
  }
}

function writer(write: (line: string) => void) {
  return (...values: unknown[]) => {
    if (isRunning) write(printable(values.map(show).join(" ")));
  };
}

class Encoder {
  readonly encoding = "utf-8";

  encode(text = ""): Uint8Array {
    const bytes = unescape(encodeURIComponent(printable(text)));
    return new Uint8Array(bytes.length).map((_, at) => bytes.charCodeAt(at));
  }
}

// Over bytes as characters: a run of well-formed sequences, or else the start of a damaged one.
const SEQUENCES = new RegExp(
  "((?:[\\xc2-\\xdf][\\x80-\\xbf]|THREE[\\x80-\\xbf]|FOUR[\\x80-\\xbf]{2}){1,256})|THREE|FOUR[\\x80-\\xbf]?|[\\x80-\\xff]"
    .replaceAll(
      "THREE",
      "(?:\\xe0[\\xa0-\\xbf]|\\xed[\\x80-\\x9f]|[\\xe1-\\xec\\xee\\xef][\\x80-\\xbf])",
    )
    .replaceAll("FOUR", "(?:\\xf0[\\x90-\\xbf]|\\xf4[\\x80-\\x8f]|[\\xf1-\\xf3][\\x80-\\xbf])"),
  "g",
);

class Decoder {
  readonly encoding = "utf-8";

  constructor(
    label = "utf-8",
    private readonly options: { fatal?: boolean; ignoreBOM?: boolean } = {},
  ) {
    if (!/^utf-?8$/i.test(label)) throw new RangeError("TextDecoder knows only UTF-8 here");
  }

  decode(input: ArrayBuffer | ArrayBufferView = new Uint8Array(), { stream = false } = {}): string {
    if (stream) throw new TypeError("TextDecoder cannot decode a stream here");
    const isView = ArrayBuffer.isView(input);
    const bytes = isView
      ? new Uint8Array(input.buffer, input.byteOffset, input.byteLength)
      : new Uint8Array(input);
    const pieces = [];
    for (let at = 0; at < bytes.length; at += 4096)
      pieces.push(String.fromCharCode(...bytes.subarray(at, at + 4096)));
    const text = pieces.join("").replace(SEQUENCES, (_, valid?: string) => {
      if (valid !== undefined) return decodeURIComponent(escape(valid));
      if (this.options.fatal) throw new TypeError("the bytes are not UTF-8");
      return "\ufffd";
    });
    return this.options.ignoreBOM ? text : text.replace(/^\ufeff/, "");
  }
}

function getRandomValues<T extends ArrayBufferView>(array: T): T {
  if (!isRunning)
    throw new Error("random values drawn at build time would be the same in every instance");
  if (array.byteLength > LARGEST_DRAW)
    throw new RangeError("at most 65,536 random bytes are drawn at once");
  new Uint8Array(array.buffer, array.byteOffset, array.byteLength).set(
    script.random(array.byteLength),
  );
  return array;
}

function randomUUID(): string {
  const bytes = getRandomValues(new Uint8Array(16));
  bytes[6] = (bytes[6]! & 0x0f) | 0x40;
  bytes[8] = (bytes[8]! & 0x3f) | 0x80;
  return bytes.toHex().replace(/(.{8})(.{4})(.{4})(.{4})/, "$1-$2-$3-$4-");
}

// QuickJS seeds its own generator at build time, so every instance would draw the same numbers.
const atBuildTime = Math.random;
let words = new Uint32Array();
let used = 0;
Math.random = () => {
  if (!isRunning) return atBuildTime();
  if (used === words.length) [words, used] = [getRandomValues(new Uint32Array(1024)), 0];
  return ((words[used++]! >>> 6) * 2 ** 27 + (words[used++]! >>> 5)) / 2 ** 53;
};

// Any event may hold these. Without this, `JSON.stringify` throws on one and mangles the other.
const teach = (prototype: object, value: (this: never) => unknown) =>
  Object.defineProperty(prototype, "toJSON", { value, configurable: true, writable: true });
teach(BigInt.prototype, function (this: bigint) {
  return JSON.rawJSON(String(this));
});
teach(Uint8Array.prototype, function (this: Uint8Array) {
  return this.toBase64();
});

Object.assign(globalThis, {
  console: {
    log: writer((line) => script.print(`${line}\n`)),
    debug: writer((line) => host.log("debug", line)),
    info: writer((line) => host.log("info", line)),
    warn: writer((line) => host.log("warn", line)),
    error: writer((line) => host.log("error", line)),
  },
  crypto: { getRandomValues, randomUUID },
  TextDecoder: Decoder,
  TextEncoder: Encoder,
});

/** Notes that the module is in weir now. */
export function begin(): void {
  isRunning = true;
}
