// Counts, once a second, and goes on from there after a restart.

import * as weir from "weir";

export default weir.source((position: number | undefined) => {
  const count = (position ?? 0) + 1;
  return {
    events: [new weir.Event({ count }, { tag: "example.count" })],
    position: count,
    delay: 1000,
  };
});
