//! The overview's section with the last audit's verdict, and the button that starts a new audit.

use std::sync::{Arc, atomic::Ordering::SeqCst};

use axum::{
    extract::State,
    http::{HeaderMap, StatusCode},
    response::{IntoResponse, Redirect, Response},
};
use maud::{Markup, html};

use super::{
    auth::{Admitted, is_own_form},
    frame::Visitor,
    site::{Site, Unkept},
};
use crate::{
    api::Local,
    audit::{self, ExtraChecks, LastAudit},
    error::{Fault, Result},
    html::{many, plain, prose, when},
    http::problem::Problem,
    parallel::locked,
    tokens::Rights,
    verify::VerifyOptions,
};

pub(super) fn section(at: &Local<'_>, site: &Site) -> Result<Markup> {
    let is_running = site.is_auditing.load(SeqCst);
    let Unkept { outcome, interruption } = locked(&site.unkept).clone();
    let stored = audit::stored_audit(at.log, &at.reader.folder)?;
    let own = outcome.filter(|own| stored.as_ref().is_none_or(|stored| stored.time <= own.time));
    // If the key folder cannot be written, a later failed audit by another program would not be on record either.
    let may_be_outdated =
        own.is_none() && stored.is_some() && audit::check_audits_are_kept(at.log, &at.reader.folder).is_err();
    let last = match (stored, own) {
        (Some(stored), Some(own)) => Some(stored.followed_by(own)),
        (stored, own) => stored.or(own),
    };
    let (tone, said) = match last.map(|last| last.held_to(at.reader)) {
        None => ("other", not_audited()),
        Some(last) => match &last.outcome {
            Err(why) => ("bad", failed(&last, why)),
            Ok(_) if may_be_outdated || interruption.is_some() => {
                ("other", unconfirmed(&last, may_be_outdated))
            }
            Ok((size, _)) => ("good", passed(at, &last, size.0)),
        },
    };
    Ok(html! {
        section #audit class={ "verdict " (tone) } {
            (said)
            @if let Some(error) = interruption {
                p role="alert" { "The latest audit could not be completed: " (prose(&error.to_string())) }
            }
            @if is_running {
                meta http-equiv="refresh" content="1";
                p role="status" { "An audit is running…" }
            } @else if at.sees_payloads {
                form method="post" action="audit" { button { "Audit now" } }
            }
        }
    })
}

fn not_audited() -> Markup {
    html! {
        h2 { "Not audited" }
        p { (prose("No audit of this folder is on record here. `stepseal verify --key VKEY` makes one.")) }
    }
}

fn failed(last: &LastAudit, why: &str) -> Markup {
    let ExtraChecks { since, policy, deep } = last.extras;
    let options = [
        (last.was_key_given, " --key VKEY"),
        (since, " --since FILE"),
        (policy, " --policy FILE"),
        (deep, " --deep"),
    ];
    let options: String =
        options.into_iter().filter(|&(was_given, _)| was_given).map(|(_, option)| option).collect();
    html! {
        h2 { "The last audit failed" }
        p { (when(last.time)) ": " (prose(why)) }
        @if !options.is_empty() {
            p { "Only an audit that demands as much clears this: " code { "stepseal verify" (plain(&options)) } "." }
        }
    }
}

fn unconfirmed(last: &LastAudit, may_be_outdated: bool) -> Markup {
    html! {
        h2 { "No current verdict" }
        p {
            "The audit on record is from " (when(last.time)) ", and found no fault."
            @if may_be_outdated { " The key folder cannot be written, so a later one may have failed." }
        }
    }
}

fn passed(at: &Local<'_>, last: &LastAudit, size: u64) -> Markup {
    let later = at.reader.size().0.saturating_sub(size);
    html! {
        h2 { "The last audit passed" }
        p {
            "At " (when(last.time)) ", the first " (many(size, "node")) " matched what was signed by "
            @if last.was_key_given { "the key that was given." } @else { "the key that the log names." }
            @if last.unread > 0 { " Of " (many(last.unread, "evicted node")) ", only the ids were checked." }
            @if later > 0 { " " strong { "It does not cover the " (many(later, "node")) " since." } }
        }
    }
}

pub(super) async fn begin(State(site): State<Arc<Site>>, headers: HeaderMap) -> Response {
    let Some(Admitted { rights, .. }) = site.door.admitted(&headers).filter(|_| is_own_form(&headers)) else {
        return site.door.shut("", None);
    };
    if !rights.allow(Rights::PAYLOADS) {
        let refusal = Problem::new(StatusCode::FORBIDDEN, "an audit needs a token with the role `audit`");
        return Visitor { sees_payloads: false, can_leave: true }.respond(Err(refusal));
    }
    if !site.is_auditing.swap(true, SeqCst) {
        std::thread::spawn(move || {
            let (audited, outcome) = audit::check_and_note(&site.log, &VerifyOptions::default(), false, None);
            let mut unkept = locked(&site.unkept);
            unkept.interruption = audited.err().filter(|error| error.fault() != Fault::Check);
            if unkept.interruption.is_none() {
                unkept.outcome = outcome;
            }
            drop(unkept);
            site.is_auditing.store(false, SeqCst);
        });
    }
    Redirect::to("./").into_response()
}
