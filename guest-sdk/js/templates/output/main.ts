// Prints each event's tag and message.

import * as weir from "weir";

export default weir.output((events) => {
  for (const event of events) {
    if (event.has("message")) console.log(event.tag, event.get("message"));
    else event.refuse("the event has no message");
  }
});
