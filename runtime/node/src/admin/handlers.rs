//! What each route does, for a caller that the table in [`routes`](super::routes) has let in.

use super::exchange::{Answer, Name, Query, Who, stream, whole};
use super::{Caller, tokens};
use crate::api::{self, Refusal};
use crate::letters::Choice;
use crate::ports::Owner;
use crate::reload::{Record, ReloadOrder, Reloaded};
use crate::tap::{Session, TapOrder};
use crate::topology::Topology;
use crate::{queues, status};
use axum::body::Body;
use axum::response::Response;
use axum::{Extension, Json};
use std::time::Duration;

pub async fn status(
    Extension(caller): Who,
    Query(scope): Query<api::Scope>,
) -> Answer<api::Status> {
    let mut status = status::of(caller.target.running()?, caller.scope(scope.tenant)?.as_deref());
    let port = caller.target.running()?.ports.borrow().get(&Owner::Admin).cloned();
    status.admin_address = port.map(|port| port.address.to_string());
    let refusals = status.problems.iter_mut().filter(|it| it.starts_with(Record::REFUSED));
    refusals.filter(|_| caller.read_only).for_each(|it| it.truncate(Record::REFUSED.len()));
    // A problem may quote an event.
    for stage in status.stages.iter_mut().filter(|_| caller.read_only) {
        stage.problem = stage
            .problem
            .take()
            .map(|_| "it has a problem, which a read-only token may not see".into());
    }
    Ok(Json(status))
}

pub async fn graph(Extension(caller): Who, Query(scope): Query<api::Scope>) -> Answer<Topology> {
    let (graph, tenant) = (caller.target.running()?.graph(), caller.scope(scope.tenant)?);
    Ok(Json(Topology::of(&graph.config, tenant.as_deref())))
}

pub async fn tap(
    Extension(caller): Who,
    Query(order): Query<TapOrder>,
) -> Result<Response, Refusal> {
    let (payer, session) = (caller.payer(), Session::new(caller, order)?);
    Ok(stream(payer, |out| session.run(out)))
}

pub async fn reload(Extension(caller): Who, Query(order): Query<ReloadOrder>) -> Answer<Reloaded> {
    whole(caller.target.running()?.clone().reload(order, caller.name.clone())).await
}

pub async fn modules(
    Extension(caller): Who,
    Query(scope): Query<api::Scope>,
) -> Answer<Vec<api::ModuleEntry>> {
    Ok(Json(caller.target.running()?.modules(caller.scope(scope.tenant)?.as_deref())))
}

pub async fn history(
    Extension(caller): Who,
    Name(name): Name,
    Query(scope): Query<api::Scope>,
) -> Answer<api::ModuleEntry> {
    Ok(Json(caller.target.running()?.slot(caller.scope(scope.tenant)?, name)?.entry()))
}

pub async fn push(
    Extension(caller): Who,
    Name(name): Name,
    Query(order): Query<api::PushOrder>,
    body: Body,
) -> Answer<api::Pushed> {
    let slot = caller.target.running()?.slot(caller.scope(order.tenant.clone())?, name)?;
    whole(slot.push(body, order, caller)).await
}

pub async fn rollback(
    Extension(caller): Who,
    Name(name): Name,
    Query(order): Query<api::RollbackOrder>,
) -> Answer<api::Pushed> {
    let slot = caller.target.running()?.slot(caller.scope(order.tenant)?, name)?;
    whole(slot.roll_back(order.to, caller)).await
}

pub async fn logs(
    Extension(caller): Who,
    Name(name): Name,
    Query(order): Query<api::LogOrder>,
) -> Result<Response, Refusal> {
    let logs = caller.target.running()?.logs(caller.scope(order.tenant)?.as_deref(), &name)?;
    Ok(stream(caller.payer(), async move |out| {
        let mut next = vec![0; logs.len()];
        while caller.check_again().is_ok() {
            let mut lines = Vec::new();
            for (log, next) in logs.iter().zip(&mut next) {
                let more = log.lines(*next);
                *next = more.last().map_or(*next, |last| last.number + 1);
                lines.extend(more);
            }
            lines.sort_by_key(|line| line.time);
            let text: String = lines
                .iter()
                .map(|line| serde_json::to_string(line).expect("a line is plain data") + "\n")
                .collect();
            if out.send(text.into()).await.is_err() || !order.follow {
                return;
            }
            let _ = tokio::time::timeout(Duration::from_millis(100), out.closed()).await;
        }
    }))
}

fn choose(caller: &Caller, selector: api::Selector) -> Result<Choice, Refusal> {
    let tenant = caller.scope(selector.tenant.clone())?;
    Choice::new(&caller.target, api::Selector { tenant, ..selector })
}

pub async fn letters(
    Extension(caller): Who,
    Query(selector): Query<api::Selector>,
) -> Result<Response, Refusal> {
    let choice = choose(&caller, selector)?;
    Ok(stream(caller.payer(), async move |out| choice.list(out).await))
}

pub async fn summary(
    Extension(caller): Who,
    Query(selector): Query<api::Selector>,
) -> Answer<Vec<api::LetterGroup>> {
    // A tag can be made of an event's fields, and a choice by tag would let them be guessed.
    if selector.tag.is_some() {
        caller.trusted()?;
    }
    let mut groups = choose(&caller, selector)?.summarise().await;
    groups.iter_mut().filter(|_| caller.read_only).for_each(|group| group.reason = None);
    Ok(Json(groups))
}

pub async fn replay(
    Extension(caller): Who,
    Query(selector): Query<api::Selector>,
) -> Answer<api::Affected> {
    let choice = choose(&caller, selector)?;
    whole(async move {
        let _alone = caller.target.moving.lock().await;
        choice.replay(&caller.target).await
    })
    .await
}

pub async fn purge(
    Extension(caller): Who,
    Query(selector): Query<api::Selector>,
) -> Answer<api::Affected> {
    let choice = choose(&caller, selector)?;
    whole(async move {
        let _alone = caller.target.moving.lock().await;
        choice.purge().await
    })
    .await
}

pub async fn list_queues(Extension(caller): Who) -> Json<Vec<api::QueueEntry>> {
    Json(queues::list(&caller.target))
}

pub async fn adopt(
    Extension(caller): Who,
    Query(order): Query<api::QueueOrder>,
) -> Answer<api::Affected> {
    // Each of its steps is whole, so it may end when the caller tires of waiting for room.
    let _alone = caller.target.moving.lock().await;
    queues::adopt(&caller.target, order).await.map(Json)
}

pub async fn drop_queue(
    Extension(caller): Who,
    Query(order): Query<api::QueueOrder>,
) -> Answer<api::Affected> {
    let _alone = caller.target.moving.lock().await;
    queues::drop(&caller.target, order).await.map(Json)
}

pub async fn list_tokens(Extension(caller): Who) -> Json<Vec<api::Token>> {
    Json(tokens::all(&caller.target))
}

pub async fn create_token(
    Extension(caller): Who,
    Query(order): Query<api::TokenOrder>,
) -> Answer<api::NewToken> {
    tokens::create(&caller.target, order).await.map(Json)
}

pub async fn revoke_token(Extension(caller): Who, Name(id): Name) -> Answer<api::Token> {
    tokens::revoke(&caller.target, &id).await.map(Json)
}
