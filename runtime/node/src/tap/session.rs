//! The task that sends one tap's lines.

use super::choice::Choice;
use super::inbox::{Caught, Inbox};
use super::{Tap, TapNotice, TapOrder};
use crate::admin::Caller;
use crate::api::Refusal;
use crate::node::Node;
use parking_lot::Mutex;
use std::io::Write;
use std::sync::Arc;
use std::time::{Duration, Instant};
use tokio::sync::mpsc::Sender;
use tokio::time::timeout;
use weir_event::{json, time};

/// Events a second, for a tap that has no `limit` to end it.
const USUAL_RATE: u32 = 100;
/// The rest between two looks into the inbox, which bounds the processor time that a tap can take.
const REST: Duration = Duration::from_millis(100);
const NOTICE_INTERVAL: Duration = Duration::from_secs(1);
const CHUNK_SIZE: usize = 64 << 10;

/// A tap whose order has been checked.
pub struct Session {
    node: Arc<Node>,
    caller: Caller,
    tap: Arc<Tap>,
    duration: Duration,
    /// What has still to be sent.
    lines: Vec<u8>,
}

impl Session {
    pub fn new(caller: Caller, order: TapOrder) -> Result<Session, Refusal> {
        let (node, tenant) =
            (caller.target.running()?.clone(), caller.scope(order.tenant.clone())?);
        let choice = Choice::new(&node.graph(), &order, tenant)?;
        let duration = order.duration.as_deref().map(weir_config::parse_duration);
        let duration = duration.unwrap_or(Some(Duration::MAX)).ok_or_else(|| {
            Refusal::new(400, "`duration` is not valid: write one above zero, such as 10s")
        })?;
        let rate = order.rate.or(order.limit.is_none().then_some(USUAL_RATE));
        let inbox = Mutex::new(Inbox::new(rate.filter(|&rate| rate > 0), order.limit));
        Ok(Session { node, caller, tap: Arc::new(Tap { choice, inbox }), duration, lines: vec![] })
    }

    pub async fn run(mut self, out: Sender<Vec<u8>>) {
        let error = self.follow(&out).await.err().map(|refusal| refusal.error);
        if error.is_some() {
            self.lines.clear();
        }
        self.notice_missed();
        self.notice(TapNotice::End { error });
        drop(self.tap);
        let _ = out.send(self.lines).await;
    }

    async fn follow(&mut self, out: &Sender<Vec<u8>>) -> Result<(), Refusal> {
        let (mut graphs, mut stages) = (self.node.graphs(), None);
        graphs.mark_changed();
        let mut opened = Some(self.node.graph().taps.open(&self.tap));
        let (start, mut noticed) = (Instant::now(), Instant::now());
        loop {
            if graphs.has_changed().unwrap_or(false) {
                let count = self.tap.choice.count(&graphs.borrow_and_update().clone());
                self.caller.scope(self.tap.choice.tenant.clone())?;
                if stages.replace(count) != Some(count) {
                    self.notice(TapNotice::Stages { count });
                }
            }
            opened.take_if(|_| start.elapsed() >= self.duration);
            let (all, is_complete) = self.tap.inbox.lock().take();
            for caught in &all {
                self.write(caught, out).await?;
            }
            drop(all);
            if noticed.elapsed() >= NOTICE_INTERVAL {
                noticed = Instant::now();
                self.notice_missed();
            }
            self.flush(out).await?;
            if is_complete || opened.is_none() {
                return Ok(());
            }
            let rest = REST.min(self.duration.saturating_sub(start.elapsed()));
            let _ = timeout(rest, out.closed()).await;
        }
    }

    async fn write(&mut self, caught: &Caught, out: &Sender<Vec<u8>>) -> Result<(), Refusal> {
        let (Caught { stage, side, batch }, label) = (caught, &caught.batch.label);
        let head = serde_json::json!({
            "stage": stage, "side": side, "origin": label.origin, "tag": label.tag
        });
        let mut head = head.to_string();
        head.pop();
        for entry in batch.entries() {
            let time = time::timestamp(entry.time);
            let _ = write!(self.lines, r#"{head},"time":"{time}","record":"#);
            json::write_value(&mut entry.raw_record().reader(), &mut self.lines);
            self.lines.extend_from_slice(b"}\n");
            if self.lines.len() >= CHUNK_SIZE {
                self.flush(out).await?;
                tokio::task::yield_now().await;
            }
        }
        Ok(())
    }

    fn notice(&mut self, notice: TapNotice) {
        serde_json::to_writer(&mut self.lines, &notice).expect("a notice is plain data");
        self.lines.push(b'\n');
    }

    fn notice_missed(&mut self) {
        let missed = self.tap.inbox.lock().missed();
        missed.into_iter().for_each(|notice| self.notice(notice));
    }

    /// Sends the lines, unless the tap must end first. A reader that stalls cannot keep it open.
    async fn flush(&mut self, out: &Sender<Vec<u8>>) -> Result<(), Refusal> {
        loop {
            let room = timeout(REST, out.reserve()).await;
            self.caller.check_again()?;
            if self.node.stopping.is_cancelled() {
                return Err(Refusal::new(503, "the node is stopping"));
            }
            let Ok(room) = room else { continue };
            let room = room.map_err(|_| Refusal::new(400, "the reader has gone"))?;
            if !self.lines.is_empty() {
                room.send(std::mem::take(&mut self.lines));
            }
            return Ok(());
        }
    }
}
