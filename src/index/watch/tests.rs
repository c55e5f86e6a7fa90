//! The state machine on paused time. The oracle is the fake server's own history.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::{Instant, sleep};

use super::fake::{self, Cluster, Fault, Verb};
use super::{Store, Watcher};
use crate::api::client::Api;
use crate::api::resource::Resource;
use crate::api::wire::{DecodeError, Header, Raw};
use crate::index::Tasks;
use crate::index::view::{SharedView, View};

const EVERY_VERB: [Verb; 4] = [Verb::List, Verb::PagedList, Verb::Probe, Verb::Watch];
const LISTS: [Verb; 2] = [Verb::List, Verb::PagedList];

/// The revision of each object.
type Versions = BTreeMap<String, u64>;

impl Store for Arc<Mutex<Versions>> {
    type List = Versions;

    fn listed(&self, list: &mut Versions, header: &Header, _: Raw) -> Result<(), DecodeError> {
        list.insert(header.name.to_string(), header.resource_version.parse().unwrap());
        Ok(())
    }

    fn commit_list(&self, list: Versions, _: bool) {
        *self.lock() = list;
    }

    fn changed(&self, header: &Header, object: Raw) -> Result<(), DecodeError> {
        self.listed(&mut self.lock(), header, object)
    }

    fn deleted(&self, _: &Header, _: Raw) -> Result<(), DecodeError> {
        unreachable!("the fake deletes nothing")
    }
}

struct Rig {
    cluster: fake::SharedCluster,
    api: Api,
    view: SharedView,
    served: Arc<Mutex<Versions>>,
    /// The watched resource changes every so many seconds. Others change all the time.
    change_every: Option<u64>,
    clock: u64,
    tasks: Tasks,
}

impl Rig {
    /// Returns once the pods are synced.
    async fn start(cache_follows_etcd: bool, change_every: Option<u64>) -> Self {
        // The watcher draws its pauses and the length of its watches from here.
        fastrand::seed(0);
        let cluster = Arc::new(Mutex::new(Cluster { revision: 1, cache_follows_etcd, ..Cluster::default() }));
        let (api, view) = (Api::in_process(fake::router(&cluster)), View::shared(Duration::ZERO, 0));
        let mut rig = Self { cluster, api, view, served: Arc::default(), change_every, clock: 0, tasks: Tasks::new() };
        rig.served = rig.watch(Resource::PODS);
        assert!(rig.second().await);
        rig
    }

    fn watch(&mut self, resource: Resource) -> Arc<Mutex<Versions>> {
        let served = Arc::<Mutex<Versions>>::default();
        self.tasks.spawn(Watcher::new(&self.api, &self.view, resource.within(None), served.clone()).run());
        served
    }

    fn fail(&self, verbs: &[Verb], fault: Fault) {
        self.cluster.lock().faults.extend(verbs.iter().map(|&verb| (verb, fault)));
    }

    fn heal(&self) {
        self.cluster.lock().faults.clear();
    }

    /// The age of the oldest change that is not served.
    fn lag(&self) -> Duration {
        let newest = self.served.lock().values().copied().max().unwrap_or(0);
        let changes = &self.cluster.lock().changes;
        changes.get(changes.partition_point(|change| change.0 <= newest)).map_or(Duration::ZERO, |c| c.2.elapsed())
    }

    async fn unchecked_second(&mut self) {
        self.clock += 1;
        self.cluster.lock().revision += 1;
        if self.change_every.is_some_and(|period| self.clock.is_multiple_of(period)) {
            self.cluster.lock().write(&format!("pod-{}", self.clock % 7));
        }
        sleep(Duration::from_secs(1)).await;
    }

    /// Lets a second pass, and returns `synced`. Fails if that is a lie.
    async fn second(&mut self) -> bool {
        self.unchecked_second().await;
        let (synced, lag) = (self.view.lock().sources.is_synced(), self.lag());
        assert!(!synced || lag <= Duration::from_secs(90), "synced, {lag:?} behind, at second {}", self.clock);
        synced
    }

    /// Returns for how many of the seconds it was synced.
    async fn pass(&mut self, seconds: u64) -> u64 {
        let mut synced = 0;
        for _ in 0..seconds {
            synced += u64::from(self.second().await);
        }
        synced
    }

    /// Fails unless it ends up synced, with the server's objects.
    async fn recovers_within(&mut self, seconds: u64) {
        self.heal();
        self.change_every = None;
        self.pass(seconds).await;
        assert_eq!(self.pass(60).await, 60);
        assert_eq!(*self.served.lock(), self.cluster.lock().objects());
    }

    fn times(&self, verbs: &[Verb]) -> Vec<Instant> {
        self.cluster.lock().requests.iter().filter(|seen| verbs.contains(&seen.verb)).map(|seen| seen.at).collect()
    }

    /// The seconds from each request to the next.
    fn gaps(&self, verbs: &[Verb]) -> Vec<u64> {
        self.times(verbs).windows(2).map(|pair| (pair[1] - pair[0]).as_secs()).collect()
    }

    fn most_in(&self, span: Duration, verbs: &[Verb]) -> usize {
        let times = self.times(verbs);
        times.iter().enumerate().map(|(index, &at)| times.partition_point(|&t| t < at + span) - index).max().unwrap()
    }
}

#[tokio::test(start_paused = true)]
async fn a_healthy_cluster_is_listed_once_and_never_reads_as_blind() {
    for (cache_follows_etcd, change_every) in [(false, None), (true, None), (false, Some(1)), (true, Some(100))] {
        let mut rig = Rig::start(cache_follows_etcd, change_every).await;
        assert_eq!((rig.pass(900).await, rig.times(&LISTS).len()), (900, 1));
        assert!(rig.lag() <= Duration::from_secs(2) && rig.most_in(Duration::from_mins(1), &EVERY_VERB) <= 10);
    }
}

#[tokio::test(start_paused = true)]
async fn watches_that_deliver_nothing_give_way_to_lists_that_back_off() {
    for fault in [Fault::Empty(0), Fault::Empty(3), Fault::Empty(60), Fault::Stall, Fault::Trickle, Fault::NoAnswer] {
        let mut rig = Rig::start(true, Some(5)).await;
        rig.fail(&[Verb::Watch], fault);
        rig.pass(600).await;
        let gaps = rig.gaps(&LISTS);
        assert!(gaps.len() >= 5 && gaps[1..].iter().all(|gap| *gap >= 60), "{fault:?}: {gaps:?}");
        assert!(rig.lag() < Duration::from_mins(2), "{fault:?}");
        rig.recovers_within(60).await;
    }
}

#[tokio::test(start_paused = true)]
async fn latency_and_then_silence_is_blindness() {
    for slow_for in (30..150).step_by(10) {
        let mut rig = Rig::start(true, Some(1)).await;
        rig.fail(&EVERY_VERB, Fault::Latency(25));
        rig.pass(slow_for).await;
        rig.heal();
        rig.fail(&EVERY_VERB, Fault::NoAnswer);
        rig.pass(90).await;
        assert_eq!(rig.pass(60).await, 0);
        rig.recovers_within(60).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_proxy_that_is_slow_or_cuts_long_requests_costs_no_list_and_no_blindness() {
    for fault in [Fault::Latency(4), Fault::Cut(10)] {
        let mut rig = Rig::start(true, None).await;
        rig.fail(&EVERY_VERB, fault);
        assert_eq!((rig.pass(600).await, rig.times(&LISTS).len()), (600, 1), "{fault:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_quiet_server_without_bookmarks_is_kept_current_by_lists() {
    let mut rig = Rig::start(true, None).await;
    rig.fail(&[Verb::Watch], Fault::NoBookmarks);
    assert_eq!(rig.pass(900).await, 900);
}

#[tokio::test(start_paused = true)]
async fn throttled_watches_wait_as_asked_and_cause_no_list() {
    let mut rig = Rig::start(true, Some(1)).await;
    rig.fail(&[Verb::Watch], Fault::Status(429, 20));
    rig.pass(30).await;
    assert_eq!(rig.pass(300).await, 0);
    assert!(rig.gaps(&[Verb::Watch]).iter().all(|gap| *gap >= 20));
    rig.recovers_within(25).await;
    assert_eq!(rig.times(&LISTS).len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_history_that_always_expires_is_listed_ever_less_often() {
    let mut rig = Rig::start(false, Some(1)).await;
    rig.cluster.lock().compacted = u64::MAX;
    rig.pass(30).await;
    assert_eq!(rig.pass(300).await, 0);
    assert!(rig.gaps(&LISTS)[6..].iter().all(|gap| *gap >= 30), "{:?}", rig.gaps(&LISTS));
    rig.cluster.lock().compacted = 0;
    rig.recovers_within(60).await;
}

#[tokio::test(start_paused = true)]
async fn a_list_that_the_cache_cannot_give_is_read_in_pages() {
    for fault in [Fault::Status(504, 0), Fault::Stall, Fault::Trickle, Fault::Empty(0)] {
        let mut rig = Rig::start(false, Some(1)).await;
        rig.fail(&[Verb::List], fault);
        rig.fail(&[Verb::Watch], Fault::Status(410, 0));
        rig.pass(160).await;
        assert!(!rig.times(&[Verb::PagedList]).is_empty(), "{fault:?}");
        rig.recovers_within(150).await;
    }
}

#[tokio::test(start_paused = true)]
async fn pages_that_fail_give_way_to_the_cache_again() {
    for fault in [Fault::Status(429, 0), Fault::Status(500, 0), Fault::Status(504, 0), Fault::Stall] {
        let mut rig = Rig::start(false, Some(1)).await;
        rig.fail(&[Verb::List], Fault::Status(504, 0));
        rig.fail(&[Verb::PagedList], fault);
        rig.fail(&[Verb::Watch], Fault::Status(410, 0));
        rig.pass(60).await;
        rig.heal();
        rig.fail(&[Verb::PagedList], fault);
        rig.pass(120).await;
        assert_eq!(rig.pass(60).await, 60, "{fault:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_watch_that_times_out_or_is_cut_in_a_frame_is_resumed_unless_its_version_is_too_large() {
    for (fault, relists) in [(Fault::Status(504, 0), false), (Fault::HalfFrame, false), (Fault::TooLargeVersion, true)]
    {
        let mut rig = Rig::start(true, Some(1)).await;
        rig.fail(&[Verb::Watch], fault);
        while rig.second().await {
            assert!(rig.clock < 60, "{fault:?} went unnoticed");
        }
        rig.recovers_within(60).await;
        assert_eq!(rig.times(&LISTS).len() > 1, relists, "{fault:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn watches_that_are_always_cut_in_a_frame_give_way_to_lists() {
    let mut rig = Rig::start(true, Some(1)).await;
    rig.fail(&[Verb::Watch], Fault::HalfFrame);
    rig.pass(600).await;
    assert!(rig.lag() < Duration::from_mins(2));
}

#[tokio::test(start_paused = true)]
async fn a_cache_that_delivers_changes_late_is_no_evidence_and_etcd_is_listed_in_its_place() {
    for (cache_follows_etcd, change_every, delay) in [(false, 5, 120), (true, 5, 600), (false, 40, 200)] {
        let mut rig = Rig::start(cache_follows_etcd, Some(change_every)).await;
        rig.cluster.lock().cache_delay = Duration::from_secs(delay);
        // Until its first late change arrives, it looks like the cache of a quiet resource.
        for _ in 0..change_every + delay + 120 {
            rig.unchecked_second().await;
        }
        rig.pass(900).await;
        assert!(rig.lag() < Duration::from_mins(2), "{delay} s late");
        rig.cluster.lock().cache_delay = Duration::ZERO;
        rig.recovers_within(150).await;
        let lists = rig.times(&LISTS).len();
        assert_eq!((rig.pass(300).await, rig.times(&LISTS).len()), (300, lists));
    }
}

#[tokio::test(start_paused = true)]
async fn a_cache_that_is_a_moment_behind_costs_no_list_and_no_blindness() {
    for change_every in [None, Some(1), Some(23), Some(200)] {
        let mut rig = Rig::start(false, change_every).await;
        rig.cluster.lock().cache_delay = Duration::from_secs(5);
        assert_eq!((rig.pass(1800).await, rig.times(&LISTS).len()), (1800, 1), "{change_every:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_restore_to_an_earlier_revision_takes_the_view_back() {
    let mut rig = Rig::start(false, Some(1)).await;
    rig.pass(600).await;
    rig.cluster.lock().changes.truncate(3);
    rig.cluster.lock().revision = 10;
    rig.recovers_within(60).await;
}

#[tokio::test(start_paused = true)]
async fn events_are_listed_again_when_other_watches_turn_out_to_lose_changes() {
    let mut rig = Rig::start(true, None).await;
    let events = rig.watch(Resource::EVENTS);
    rig.pass(300).await;
    assert!(rig.view.lock().sources.is_up(Resource::EVENTS) && rig.times(&LISTS).len() == 2);
    rig.fail(&[Verb::Watch], Fault::Empty(60));
    rig.pass(30).await;
    rig.cluster.lock().write("unheard");
    rig.pass(120).await;
    assert!(events.lock().contains_key("unheard"));
}

#[tokio::test(start_paused = true)]
async fn protobuf_is_asked_for_again_after_a_refusal() {
    let mut rig = Rig::start(true, None).await;
    let asks_for_protobuf = |rig: &Rig| rig.cluster.lock().requests.last().unwrap().protobuf;
    rig.fail(&EVERY_VERB, Fault::NoProtobuf);
    assert_eq!((rig.pass(30).await, asks_for_protobuf(&rig)), (30, false));
    rig.heal();
    assert_eq!((rig.pass(90).await, asks_for_protobuf(&rig)), (90, true));
}

#[tokio::test(start_paused = true)]
async fn under_random_faults_synced_never_lies_and_the_request_rate_is_bounded() {
    for seed in 0..40 {
        println!("seed {seed}");
        let mut random = fastrand::Rng::with_seed(seed);
        let mut rig = Rig::start(random.bool(), random.choice([1, 7, 40, 200])).await;
        fastrand::seed(seed);
        for _ in 0..15 {
            rig.heal();
            for _ in 0..random.u8(..4) {
                let verbs: Vec<Verb> = EVERY_VERB.into_iter().filter(|_| random.bool()).collect();
                rig.fail(&verbs, random_fault(&mut random));
            }
            if random.u8(..8) == 0 {
                let cluster = &mut *rig.cluster.lock();
                cluster.compacted = cluster.changes.last().map_or(0, |change| change.0);
            }
            rig.pass(random.choice([2, 10, 45, 120, 240]).unwrap()).await;
        }
        rig.recovers_within(180).await;
        let (requests, lists) =
            (rig.most_in(Duration::from_mins(1), &EVERY_VERB), rig.most_in(Duration::from_mins(5), &LISTS));
        assert!(requests <= 45 && lists <= 16, "{requests} requests in a minute, {lists} lists in five");
    }
}

fn random_fault(random: &mut fastrand::Rng) -> Fault {
    let (code, seconds) = (random.choice([400, 403, 410, 429, 500, 504]).unwrap(), random.u64(..30));
    let silent = [Fault::NoAnswer, Fault::Stall, Fault::Trickle, Fault::NoBookmarks, Fault::Empty(0), Fault::Empty(60)];
    let timed = [Fault::Status(code, 0), Fault::Status(code, seconds), Fault::Latency(seconds), Fault::Cut(seconds)];
    random.choice([&silent[..], &timed, &[Fault::Empty(seconds), Fault::NoProtobuf]].concat()).unwrap()
}
