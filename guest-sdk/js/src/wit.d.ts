// The imports in wit/, as componentize-qjs binds them. A function with a `result` throws its error.

declare module "weir:plugin/host@1.0.0" {
  const host: {
    node(): { name: string; address: string; timeZone: string };
    log(level: "debug" | "info" | "warn" | "error", message: string): void;
    count(name: string, amount: bigint): void;
    gauge(name: string, value: number): void;
  };
  export default host;
}

declare module "weir:plugin/text@1.0.0" {
  const text: {
    marker(): string;
    config(): string;
    counts(): Iterable<number>;
    times(): string;
    column(key: string): string;
    records(first: number, count: number): string;
    edit(events: string, javascript: boolean): void;
    emit(events: string): void;
    setPosition(position: string): void;
  };
  export default text;
}

declare module "weir:plugin/script@1.0.0" {
  type Headers = [string, string][];
  const script: {
    load(key: string): string | null;
    save(key: string, value: string | null): void;
    keys(start: string): string[];
    print(text: string): void;
    random(count: number): Uint8Array<ArrayBuffer>;
    fetch(request: {
      method: string;
      url: string;
      headers: Headers;
      body: string;
      isHex: boolean;
    }): {
      status: number;
      headers: Headers;
      body: Uint8Array;
    };
  };
  export default script;
}
