//! Cuts a history that shows a difference down to a short one that shows the same kind.

use super::judge::{Check, Difference};
use super::play::{Played, play};
use crate::script::settings::Setting;
use crate::script::{Event, Request, Script, Trouble};

pub fn replay(script: &Script, is_verbose: bool) -> Played {
    let mut events = script.events.iter().cloned();
    play(&script.settings, is_verbose, |_| events.next())
}

pub fn shrink(mut shortest: Played) -> Played {
    let wanted = kind(&shortest);
    let attempt = |shortest: &mut Played, script: Script| {
        let played = replay(&script, false);
        let is_same = kind(&played) == wanted;
        if is_same {
            *shortest = played;
        }
        is_same
    };
    for round in 0..2 {
        for length in if round == 0 { [4, 1].as_slice() } else { &[1] } {
            // The last event is the one that shows the difference.
            let mut end = shortest.script.events.len().saturating_sub(1);
            while end >= *length {
                let mut script = shortest.script.clone();
                script.events.drain(end - length..end);
                attempt(&mut shortest, script);
                end = (end - length).min(shortest.script.events.len().saturating_sub(1));
            }
        }
        for at in 0..shortest.script.events.len() {
            for plainer in shortest.script.events.get(at).map(plainer_events).unwrap_or_default() {
                let mut script = shortest.script.clone();
                script.events[at] = plainer;
                if attempt(&mut shortest, script) {
                    break;
                }
            }
        }
        for &setting in Setting::ALL.iter().rev() {
            let settings = shortest.script.settings.with(&[(setting, setting.plainest())]);
            if round == 0 && settings != shortest.script.settings && settings.clash().is_none() {
                let events = shortest.script.events.clone();
                attempt(&mut shortest, Script { settings, events });
            }
        }
    }
    shortest
}

/// The check that failed, and which refusal was missed.
fn kind(played: &Played) -> Option<(Check, Option<String>)> {
    let Difference { check, detail } = played.difference.as_ref()?;
    Some((*check, (*check == Check::NotRefused).then(|| detail.clone())))
}

fn plainer_events(event: &Event) -> Vec<Event> {
    let Event::Run(request, trouble) = event else { return Vec::new() };
    let bare = Request { command: request.command.clone(), ..Request::default() };
    let mut events = vec![
        Event::Run(Request::default(), Trouble::None),
        Event::Run(request.clone(), Trouble::None),
        Event::Run(bare, *trouble),
    ];
    events.dedup();
    events.retain(|plainer| plainer != event);
    events
}
