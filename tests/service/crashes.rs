//! Kills a busy server again and again, and compares it with a witness that is never killed.
//!
//! The witness is sent each call once. Training is deterministic, so the two must agree to the bit.
//! `PERCEPTD_KILLS` says how many kills, and `PERCEPTD_SEED` chooses the calls and the moments.

mod script;
mod snapshot;

use std::collections::BTreeMap;
use std::error::Error;
use std::time::Duration;
use std::{env, fs, thread};

use tonic::{Code, Status};

use self::script::{Call, Script};
use self::snapshot::{assert_same, snapshot};
use crate::harness::*;

const CLIENTS: u64 = 6;
const LONGEST_LIFE_MICROSECONDS: usize = 300_000;

/// What one client saw between a start and a kill.
struct Round {
    acknowledged: Vec<Call>,
    unanswered: Call,
    /// It was sent on the connection that broke, and not refused a new one.
    was_cut_off: bool,
}

#[derive(Default)]
struct Tally {
    acknowledged: usize,
    cut_off: usize,
    cut_off_but_stored: usize,
}

#[test]
fn kills_lose_nothing_acknowledged_show_nothing_partial_and_retries_double_nothing() {
    let (kills, seed) = (setting("PERCEPTD_KILLS", 12), setting("PERCEPTD_SEED", 1));
    let (mut victim, witness, mut random) = (Server::start(), Server::start(), Random::new(seed));
    let file = script::exported_file(&witness);
    let mut scripts: Vec<_> =
        (0..CLIENTS).map(|client| Script::new(seed * CLIENTS + client, &file)).collect();
    let mut tallies = BTreeMap::<_, Tally>::new();

    for kill in 1..=kills {
        let life = Duration::from_micros(random.below(LONGEST_LIFE_MICROSECONDS) as u64);
        let rounds = thread::scope(|scope| {
            scope.spawn(|| {
                thread::sleep(life);
                victim.kill_soon();
            });
            at_once(&mut scripts, |script| call_until_killed(&victim, script))
        });
        victim.restart();
        let stored = at_once(&rounds, |round| check_and_retry(&victim, &witness, round, kill));
        assert_eq!(sample_files(&victim), sample_files(&witness), "files after kill {kill}");

        for (round, was_stored) in rounds.iter().zip(stored) {
            for call in &round.acknowledged {
                tallies.entry(call.rpc).or_default().acknowledged += 1;
            }
            let tally = tallies.entry(round.unanswered.rpc).or_default();
            tally.cut_off += usize::from(round.was_cut_off);
            tally.cut_off_but_stored += usize::from(was_stored);
        }
    }

    println!("{kills} kills, seed {seed}\ncall              acknowledged  cut off  yet stored");
    for (rpc, Tally { acknowledged, cut_off, cut_off_but_stored }) in &tallies {
        println!("{rpc:17} {acknowledged:12} {cut_off:8} {cut_off_but_stored:11}");
    }
    let total = |count: fn(&Tally) -> usize| tallies.values().map(count).sum::<usize>() as u64;
    assert!(total(|tally| tally.acknowledged) >= kills, "the kills came before the calls");
    assert!(total(|tally| tally.cut_off) >= kills, "the kills fell between the calls");
    assert!(total(|tally| tally.cut_off_but_stored) >= kills / 10, "no kill fell within a commit");
}

fn call_until_killed(victim: &Server, script: &mut Script) -> Round {
    let mut acknowledged = Vec::new();
    loop {
        let call = script.next_call();
        match call.send(victim) {
            Ok(_) => acknowledged.push(call),
            Err(status) => {
                assert!(is_broken_connection(&status), "{call} was refused: {status}");
                let was_cut_off = !format!("{status:?}").contains("ConnectionRefused");
                return Round { acknowledged, unanswered: call, was_cut_off };
            }
        }
    }
}

/// A status that the server sent has no source.
fn is_broken_connection(status: &Status) -> bool {
    status.source().is_some() || status.code() == Code::Unavailable
}

/// Leaves both servers just after the unanswered call, and says whether it had been stored.
fn check_and_retry(victim: &Server, witness: &Server, round: &Round, kill: u64) -> bool {
    let (call, model) = (&round.unanswered, &round.unanswered.model);
    for call in &round.acknowledged {
        call.send(witness).unwrap();
    }
    let without = snapshot(witness, model);
    call.send(witness).unwrap();
    let with = snapshot(witness, model);
    assert!(with != without || call.rpc == "WatchJob", "a snapshot is blind to {call}");

    let found = snapshot(victim, model);
    let was_stored = found != without;
    if was_stored {
        assert_same(&found, &with, &format!("kill {kill} lost a call, or left part of {call}"));
    }

    if call.has_request_id() || !was_stored {
        let reply = call.send(victim).unwrap();
        if call.rpc == "Learn" {
            assert_eq!(reply["duplicate"] == true, was_stored, "whether {call} is a duplicate");
        }
    }
    assert_same(&snapshot(victim, model), &with, &format!("retrying {call} after kill {kill}"));
    was_stored
}

/// A thread for each item.
fn at_once<T: Send, R: Send>(
    items: impl IntoIterator<Item = T>,
    work: impl Fn(T) -> R + Sync,
) -> Vec<R> {
    thread::scope(|scope| {
        let threads: Vec<_> = items.into_iter().map(|item| scope.spawn(|| work(item))).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    })
}

fn sample_files(server: &Server) -> usize {
    fs::read_dir(server.data_dir().join("samples")).unwrap().count()
}

fn setting(variable: &str, default: u64) -> u64 {
    env::var(variable).map_or(default, |text| text.parse().expect(variable))
}
