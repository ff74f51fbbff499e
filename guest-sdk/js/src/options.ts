// A module's configuration, read by one reader for each option.

import type { Table, Value } from "./values.ts";

/** Refuses the configuration. weir shows the line of the option that `key` leads to. */
export class ConfigError extends Error {
  readonly key: string[];

  constructor(message: string, ...key: (string | number)[]) {
    super(message);
    this.key = key.map(String);
  }
}

/** Reads an option, whose value is `undefined` if it is not given. It throws to refuse it. */
export interface Option<T> {
  // A bare function would do, but TypeScript infers the result of `optional(…)` too late then.
  read(value: Value | undefined): T;
}
export type Options<T> = { [Key in keyof T]: Option<T[Key]> };

const MILLISECONDS = new Map(Object.entries({ ms: 1, s: 1e3, m: 6e4, h: 36e5, d: 864e5 }));
const BYTES = new Map([["B", 1]]);
for (const [power, prefix] of [..."KMGT"].entries()) {
  BYTES.set(`${prefix}B`, 1000 ** (power + 1)).set(`${prefix}iB`, 1024 ** (power + 1));
}

const from = <T>(read: Option<T>["read"]): Option<T> => ({ read });

function inside<T>(key: string | number, inner: Option<T>, value: Value | undefined): T {
  try {
    return inner.read(value);
  } catch (error) {
    const message = error instanceof Error ? error.message : String(error);
    const rest = error instanceof ConfigError ? error.key : [];
    throw new ConfigError(
      value === undefined ? `\`${key}\` is needed here` : message,
      key,
      ...rest,
    );
  }
}

function checked<T>(wanted: string, fits: (value: unknown) => boolean): Option<T> {
  return from((value) => {
    if (!fits(value)) throw new ConfigError(`${wanted} is needed here`);
    return value as T;
  });
}

function amount(units: Map<string, number>, wanted: string): Option<number> {
  const part = /(\d+(?:\.\d+)?) ?([A-Za-z]+) ?/gy;
  return from((value) => {
    const parts = typeof value === "string" ? [...value.matchAll(part)] : [];
    const sum = parts.reduce(
      (sum, [, number, unit]) => sum + Number(number) * (units.get(unit!) ?? NaN),
      0,
    );
    const isWhole = parts.length > 0 && parts.map(([text]) => text).join("") === value;
    return checked<number>(wanted, () => isWhole && !Number.isNaN(sum)).read(sum);
  });
}

const string = checked<string>("text", (value) => typeof value === "string");
const block = checked<Table<Value>>(
  "one block",
  (value) => value instanceof Object && !Array.isArray(value),
);

function optional<T>(inner: Option<T>): Option<T | undefined>;
function optional<T>(inner: Option<T>, fallback: T): Option<T>;
function optional<T>(inner: Option<T>, fallback?: T): Option<T | undefined> {
  return from((value) => (value === undefined ? fallback : inner.read(value)));
}

/** The ways to read an option. Each needs a value, unless it is inside `optional`. */
export const option = {
  string,
  number: checked<number>("a number", (value) => typeof value === "number"),
  integer: checked<number>("a whole number", Number.isSafeInteger),
  boolean: checked<boolean>("#true or #false", (value) => typeof value === "boolean"),
  any: checked<Value>("a value", (value) => value !== undefined),
  /** Such as `"10s"` or `"1h30m"`, in milliseconds. */
  duration: amount(MILLISECONDS, 'a duration, such as "10s",'),
  /** Such as `"64MiB"`, in bytes. */
  size: amount(BYTES, 'a size, such as "64MiB",'),
  regExp: from((value) => new RegExp(string.read(value))),

  oneOf<const T extends string>(...choices: T[]): Option<T> {
    return checked(`one of ${choices.join(", ")}`, (value) => choices.includes(value as T));
  },

  optional,

  /** The values of an option, whether it is written `a 1`, `a 1 2`, several times, or both. */
  list<T>(inner: Option<T>): Option<T[]> {
    return from((value) => {
      if (!Array.isArray(value)) return [inner.read(value)];
      return value.flatMap((item, index) =>
        [item].flat().map((part) => inside(index, inner, part)),
      );
    });
  },

  /** A block with any names. */
  map<T>(inner: Option<T>): Option<Map<string, T>> {
    return from(
      (value) =>
        new Map(
          Object.entries(block.read(value)).map(([key, item]) => [key, inside(key, inner, item)]),
        ),
    );
  },

  /** A block with these options. The option `use-ip` is `useIp` here. */
  block<T>(options: Options<T>): Option<T> {
    const spelled = (name: string) =>
      name.replace(/[A-Z]/g, (letter) => `-${letter.toLowerCase()}`);
    const known = Object.keys(options).map(spelled);
    return from((value) => {
      const given = new Map(Object.entries(block.read(value)));
      for (const key of given.keys()) {
        if (known.includes(key)) continue;
        const advice = known.length ? `the choices are ${known.join(", ")}` : "none is taken here";
        throw new ConfigError(`unknown option \`${key}\`: ${advice}`, key);
      }
      const read = ([name, inner]: [string, Option<unknown>]) => [
        name,
        inside(spelled(name), inner, given.get(spelled(name))),
      ];
      return Object.fromEntries(Object.entries<Option<unknown>>(options).map(read)) as T;
    });
  },
};
