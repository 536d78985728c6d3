//! The agents below the launcher, or below a relay.
//!
//! Up to the fan-out, each host has a link of its own. Beyond it the hosts are split into that many
//! branches, and the first agent of each relays for the rest in the same way.

mod link;
mod login;
mod relay;

use std::collections::HashMap;
use std::time::Instant;
use std::{mem, thread};

use link::Link;
pub use login::AGENT_FLAG;
pub use relay::serve_as_agent;

use crate::gatherer::Gatherer;
use crate::linux;
use crate::waits::{Heartbeat, Waits};
use crate::wire::{Frame, FromAgent, News, Policy, Site, ToAgent, Way};

pub(crate) struct Fanout {
    /// Each is there until its agents have finished or are lost.
    links: Vec<Option<Link>>,
    /// By a host's index.
    link_to: HashMap<usize, usize>,
    policy: Policy,
    heartbeat: Heartbeat,
    /// Each with its host's index.
    news: Vec<(usize, News)>,
    replies: Gatherer,
}

impl Fanout {
    /// Starts the agents of all `sites`, of which only the first may be this host.
    pub(crate) fn open(mut sites: Vec<Site>, policy: Policy) -> Self {
        let (links, link_to, news, replies) = Default::default();
        let heartbeat = Heartbeat::new(policy.host_timeout);
        let mut this = Self { links, link_to, policy, heartbeat, news, replies };
        // It is forked first, with the open-file limit that its ranks are to have.
        if let Some(Site { way: Way::Fork, .. }) = sites.first() {
            this.add(&[sites.remove(0)], 1);
        }
        if !sites.is_empty() {
            linux::raise_open_file_limit();
            this.add(&sites, sites.len().div_ceil(this.policy.fan_out));
        }
        this
    }

    /// Opens a link to each `branch_size` of these sites.
    pub(crate) fn add(&mut self, sites: &[Site], branch_size: usize) {
        thread::scope(|scope| {
            // An address that leads nowhere takes seconds, so all hosts are called at once.
            let calls = Vec::from_iter(sites.chunks(branch_size).map(|branch| {
                let Way::Connect(address) = &branch[0].way else { return None };
                thread::Builder::new().spawn_scoped(scope, || address.connect(0)).ok()
            }));
            for (branch, call) in sites.chunks(branch_size).zip(calls) {
                let socket = call.and_then(|call| Some(call.join().ok()??.0));
                match Link::open(branch, socket, &self.policy) {
                    Ok(link) => {
                        self.link_to.extend(branch.iter().map(|it| (it.index, self.links.len())));
                        self.links.push(Some(link));
                    }
                    Err(error) => self.news.extend(branch.iter().map(|site| {
                        (site.index, News::Unreached { why: error.to_string(), by_relay: false })
                    })),
                }
            }
        });
    }

    /// Whether there is nothing more to hear.
    pub(crate) fn is_finished(&self) -> bool {
        self.news.is_empty() && self.links.iter().all(Option::is_none)
    }

    /// Waits for nobody: agents end their ranks when they are hung up on.
    pub(crate) fn hang_up(&mut self) {
        self.links.fill_with(|| None);
    }

    /// Makes `waits` yield the token of a link when it is to be [heard](Self::hear).
    pub(crate) fn watch<'a, T: Copy>(&'a self, waits: &mut Waits<'a, T>, token: fn(usize) -> T) {
        for (index, link) in self.links.iter().enumerate() {
            link.iter().for_each(|link| link.watch(waits, token(index)));
        }
        let is_watched = self.links.iter().flatten().any(|link| !link.is_local());
        waits.until(is_watched.then(|| self.heartbeat.next()));
        waits.until((!self.news.is_empty()).then(Instant::now));
        waits.until(self.replies.next_due());
    }

    pub(crate) fn hear(&mut self, link: usize) {
        self.links[link].take_if(|link| link.receive(&mut self.news).is_break());
    }

    /// Shows the agents that this process is there, and gives up those that have long been silent.
    pub(crate) fn keep_time(&mut self) {
        if self.heartbeat.beat() {
            self.tell_all(&ToAgent::Beat);
            for link in &mut self.links {
                link.take_if(|link| link.miss_beat(&self.heartbeat, &mut self.news).is_break());
            }
        }
    }

    /// Replies come merged, as news of the first host.
    pub(crate) fn take_news(&mut self) -> Vec<(usize, News)> {
        let (now, mut news) = (Instant::now(), Vec::new());
        for item in mem::take(&mut self.news) {
            match item {
                (_, News::Said(FromAgent::Replies(replies))) => self.replies.add(replies, now),
                item => news.push(item),
            }
        }
        let due = self.replies.take_due(now).into_iter();
        news.extend(due.map(|replies| (0, News::Said(FromAgent::Replies(replies)))));
        news
    }

    pub(crate) fn tell(&mut self, host: usize, order: &ToAgent) {
        self.note_poll(order);
        if let Some(link) = self.link_to.get(&host).and_then(|&it| self.links[it].as_mut()) {
            link.send(frame_for(link, Some(host), order));
        }
    }

    pub(crate) fn tell_all(&mut self, order: &ToAgent) {
        self.note_poll(order);
        // One for agents and one for relays, each shared by all of its kind.
        let mut frames = [None, None];
        for slot in &mut self.links {
            // A host that is still logging in has started nothing.
            slot.take_if(|link| matches!(order, ToAgent::Stop { .. }) && !link.has_answered());
            if let Some(link) = slot {
                let frame = &mut frames[usize::from(link.is_relay())];
                link.send(frame.get_or_insert_with(|| frame_for(link, None, order)).clone());
            }
        }
    }

    fn note_poll(&mut self, order: &ToAgent) {
        if let ToAgent::Poll(poll) = order {
            let behind = self.links.iter().flatten().flat_map(Link::ranks);
            self.replies.expect(poll.from, behind.filter(|&rank| poll.to.contains(rank)));
        }
    }
}

fn frame_for(link: &Link, host: Option<usize>, order: &ToAgent) -> Frame {
    if link.is_relay() { Frame::of(&(host, order)) } else { Frame::of(order) }
}
