// The globals that globals.ts adds. There is no DOM and no Node.js.

declare const console: Record<
  "log" | "debug" | "info" | "warn" | "error",
  (...values: unknown[]) => void
>;

declare const crypto: {
  getRandomValues<T extends ArrayBufferView>(array: T): T;
  randomUUID(): string;
};

declare class TextEncoder {
  encode(text?: string): Uint8Array;
}

declare class TextDecoder {
  constructor(label?: "utf-8", options?: { fatal?: boolean; ignoreBOM?: boolean });
  decode(bytes?: ArrayBuffer | ArrayBufferView): string;
}

// What QuickJS has, and TypeScript does not know of yet.

declare function atob(text: string): string;
declare function btoa(bytes: string): string;

interface JSON {
  rawJSON(text: string): object;
}

interface Uint8Array {
  toHex(): string;
  toBase64(): string;
}

interface Uint8ArrayConstructor {
  fromHex(digits: string): Uint8Array<ArrayBuffer>;
}
