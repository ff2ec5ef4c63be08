//! Gillespie's algorithm on the number of lineages in each state, forward in time.
//!
//! Which lineage an event befalls changes no rate, so that is left for [`super::genealogy`]. This pass
//! therefore touches a few cache lines however large the tree, and an attempt that fails costs little.
//!
//! A pool is drawn in constant time from a table of tickets. All tickets stand for the same rate, and each
//! pool holds enough to cover its lineages. What a pool does not use of its tickets is a blank.

use std::mem::MaybeUninit;

use rand::{Rng, RngExt};
use rand_distr::{Distribution, Exp1};

use super::draw::{binomial, split_bits};
use super::events::Pool;
use super::schedule::{Menu, Schedule};
use crate::workers::Random;

/// How far the table may grow before the next deal.
const TABLE_GROWTH: usize = 3;
/// The table should stay in the fastest cache.
const MOST_TICKETS_PER_POOL: usize = 64;

const LOG_LEAP: usize = 1 << 20;

/// An event, and when it happened.
#[derive(Debug, Clone, Copy)]
#[repr(C, packed(4))]
pub struct Entry {
    pub age: f64,
    pub event: u32,
}

/// An event as this pass needs it.
#[derive(Debug, Clone, Copy)]
pub struct Step {
    pub to: [Pool; 2],
    /// What it adds to the size that the stopping rule watches.
    pub growth: i64,
}

#[derive(Debug, Clone, Copy, Default)]
struct Holding<'a> {
    count: i64,
    /// The count up to which its tickets suffice.
    capacity: i64,
    tickets: u32,
    tickets_per_lineage: f64,
    /// Looked up once the pool has a lineage.
    menu: Option<&'a Menu>,
}

#[derive(Debug, Clone, Copy)]
struct Ticket<'a> {
    menu: &'a Menu,
    pool: Pool,
    /// How many tickets the pool was given before this one.
    rank: u32,
    /// The count from which the pool uses all of this ticket.
    whole_from: i64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Halt {
    WindowEnded,
    SizeReached,
    EventsSpent,
}

/// Why the inner loop broke off.
enum Upkeep {
    None,
    WindowEnded,
    Cover([Pool; 2]),
    Deal,
}

/// All that the future depends on, so that a clone replays the same events.
#[derive(Debug, Clone)]
pub struct Census<'a> {
    schedule: &'a Schedule,
    steps: &'a [Step],
    pub random: Random,
    pub age: f64,
    pub size: i64,
    window: usize,
    /// By pool, the nowhere pool last.
    holdings: Vec<Holding<'a>>,
    tickets: Vec<Ticket<'a>>,
    ticket_rate: f64,
    most_tickets: usize,
    /// The mean wait between draws.
    wait: f64,
    /// Tickets are never taken back, so too many blanks call for a new deal.
    blanks_left: usize,
}

impl<'a> Census<'a> {
    /// One lineage, at the old end of the schedule.
    pub fn new(schedule: &'a Schedule, steps: &'a [Step], pool: Pool, size: i64, random: Random) -> Self {
        let mut holdings = vec![Holding::default(); schedule.pools() + 1];
        holdings[pool as usize].count = 1;
        holdings[schedule.pools()].capacity = i64::MAX;
        let (age, tickets) = (schedule.windows[0].old, Vec::with_capacity(MOST_TICKETS_PER_POOL));
        let (window, most_tickets, blanks_left, ticket_rate, wait) = (0, 0, 0, 0.0, 0.0);
        Self {
            schedule,
            steps,
            random,
            age,
            size,
            window,
            holdings,
            tickets,
            ticket_rate,
            most_tickets,
            wait,
            blanks_left,
        }
    }

    /// The living lineages in each pool.
    pub fn counts(&self) -> impl Iterator<Item = u64> + Clone {
        self.holdings[..self.schedule.pools()].iter().map(|holding| holding.count as u64)
    }

    /// Applies an event that comes at an instant. Call [`Self::enter`] afterwards.
    pub fn impose(&mut self, event: u32, times: u64) {
        let (step, times) = (self.steps[event as usize], times as i64);
        self.holdings[self.schedule.events[event as usize].from as usize].count -= times;
        step.to.iter().for_each(|&pool| self.holdings[pool as usize].count += times);
        self.size += step.growth * times;
    }

    /// Applies the pulse at the old end of a window, and returns how often each event happened.
    pub fn pulse(&mut self, window: usize) -> Vec<(u32, u64)> {
        let mut happened = Vec::new();
        for fates in &self.schedule.windows[window].pulse {
            let (mut undecided, mut remaining) = (self.holdings[fates.pool as usize].count as u64, 1.0);
            for &(event, chance) in &fates.chances {
                let times = binomial(undecided, chance / f64::max(remaining, chance), &mut self.random);
                happened.push((event, times));
                undecided -= times;
                remaining -= chance;
            }
        }
        happened.iter().for_each(|&(event, times)| self.impose(event, times));
        happened
    }

    pub fn enter(&mut self, window: usize) {
        self.window = window;
        self.deal();
    }

    /// Goes on until the window ends, the size reaches `size`, or `events` more are in the log.
    pub fn run(&mut self, size: i64, events: usize, log: &mut Vec<Entry>) -> Halt {
        let full = log.len() + events;
        loop {
            if self.size >= size {
                return Halt::SizeReached;
            }
            if log.len() == full {
                return Halt::EventsSpent;
            }
            let first = log.len();
            if first == log.capacity() {
                // Room that is never touched costs nothing, and moving the log does.
                log.reserve(1 + first.min(LOG_LEAP) * 7);
            }
            let room = log.spare_capacity_mut();
            let length = room.len().min(full - first);
            let (logged, upkeep) = self.draw_events(size, &mut room[..length]);
            // SAFETY: `draw_events` wrote that many entries.
            unsafe { log.set_len(first + logged) };
            match upkeep {
                Upkeep::WindowEnded => return Halt::WindowEnded,
                Upkeep::Cover(pools) if pools.iter().all(|&pool| self.cover(pool)) => {}
                Upkeep::Cover(_) | Upkeep::Deal => self.deal(),
                Upkeep::None => {}
            }
        }
    }

    /// The inner loop, for as long as the table of tickets serves. Returns how many events it logged.
    #[inline(never)]
    fn draw_events(&mut self, size: i64, log: &mut [MaybeUninit<Entry>]) -> (usize, Upkeep) {
        let (schedule, steps, window, wait) = (self.schedule, self.steps, self.window, self.wait);
        let (tickets, holdings, young) =
            (&self.tickets[..], &mut self.holdings[..], schedule.windows[window].young);
        // Local copies stay in registers.
        let (mut random, mut age, mut short, mut logged) =
            (self.random.clone(), self.age, size - self.size, 0);
        let upkeep = loop {
            if short <= 0 || logged >= log.len() {
                break Upkeep::None;
            }
            let draw: f64 = Exp1.sample(&mut random);
            age -= draw * wait;
            let (index, bits) = split_bits(random.next_u64(), tickets.len() as u64);
            let Some(ticket) = tickets.get(index as usize).filter(|_| age > young) else {
                age = young;
                break Upkeep::WindowEnded;
            };
            let holding = &mut holdings[ticket.pool as usize];
            let is_blank = holding.count < ticket.whole_from
                && f64::from(ticket.rank) + random.random::<f64>()
                    >= holding.count as f64 * holding.tickets_per_lineage;
            if is_blank {
                self.blanks_left -= 1;
                if self.blanks_left == 0 {
                    break Upkeep::Deal;
                }
                continue;
            }
            let event = ticket.menu.choices.choose(bits);
            if !schedule.stands(window, ticket.menu, event, age, &mut random) {
                continue;
            }
            log[logged].write(Entry { age, event });
            logged += 1;
            let step = &steps[event as usize];
            short -= step.growth;
            holding.count -= 1;
            let mut spare = 0;
            for pool in step.to {
                let holding = &mut holdings[pool as usize];
                holding.count += 1;
                spare |= holding.capacity - holding.count;
            }
            if spare < 0 {
                break Upkeep::Cover(step.to);
            }
        };
        (self.random, self.age, self.size) = (random, age, size - short);
        (logged, upkeep)
    }

    /// When the next event would come, if any can. The counts stay as they are.
    pub fn age_of_next_event(&mut self) -> Option<f64> {
        let rates = (0..).zip(self.counts()).filter(|&(_, count)| count > 0);
        let total: f64 =
            rates.map(|(pool, count)| count as f64 * self.schedule.menu(self.window, pool).total).sum();
        (total > 0.0).then(|| self.age - self.random.sample::<f64, _>(Exp1) / total)
    }

    /// Shares out the tickets afresh, at a rate for each that suits the present total.
    #[cold]
    fn deal(&mut self) {
        let pools = self.schedule.pools();
        let (mut total, mut occupied) = (0.0, 0);
        let living = self.counts().sum::<u64>() as usize;
        for (pool, holding) in (0..).zip(&mut self.holdings[..pools]) {
            *holding = Holding { count: holding.count, ..Holding::default() };
            if holding.count > 0 {
                total += holding.count as f64 * self.schedule.menu(self.window, pool).total;
                occupied += 1;
            }
        }
        // More tickets mean fewer blanks, but more to hand out as the pools grow.
        let tickets =
            (4 + 2 * occupied + (occupied * living).isqrt()).min(MOST_TICKETS_PER_POOL * occupied + 1);
        self.tickets.clear();
        self.ticket_rate = total / tickets as f64;
        self.most_tickets = TABLE_GROWTH * tickets;
        self.blanks_left = self.most_tickets;
        if self.ticket_rate > 0.0 {
            (0..pools as Pool).for_each(|pool| _ = self.cover(pool));
        }
    }

    /// Gives a pool the tickets that it lacks, unless they would overfill the table.
    #[inline(never)]
    fn cover(&mut self, pool: Pool) -> bool {
        let holding = &mut self.holdings[pool as usize];
        if holding.count <= holding.capacity {
            return true;
        }
        let menu = *holding.menu.get_or_insert_with(|| self.schedule.menu(self.window, pool));
        holding.tickets_per_lineage = menu.total / self.ticket_rate;
        let needed = holding.count as f64 * holding.tickets_per_lineage;
        if needed - f64::from(holding.tickets) + self.tickets.len() as f64 > self.most_tickets as f64 {
            return false;
        }
        let held = std::mem::replace(&mut holding.tickets, needed as u32 + u32::from(needed > 0.0));
        let lineages_per_ticket = self.ticket_rate / menu.total;
        let lineages = |tickets: u32| (f64::from(tickets) * lineages_per_ticket) as i64;
        let ticket = |rank| Ticket { menu, pool, rank, whole_from: lineages(rank + 1).saturating_add(1) };
        self.tickets.extend((held..holding.tickets).map(ticket));
        holding.capacity = if needed > 0.0 { holding.count.max(lineages(holding.tickets)) } else { i64::MAX };
        self.wait = (self.ticket_rate * self.tickets.len() as f64).recip();
        true
    }
}
