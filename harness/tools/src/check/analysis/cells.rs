//! One party's signals and counters since their last resets (rule 7).

use std::collections::BTreeMap;
use std::rc::Rc;

use crate::check::analysis::flight::Flight;
use crate::check::spans::Bytes;
use crate::check::steps::{CELL_BYTES, Key, Party};

#[derive(Default)]
pub struct Cell {
    /// The requests that will raise it, and have not yet.
    underway: BTreeMap<Key, Rc<Flight>>,
    last_signal: Option<Rc<Flight>>,
    pub value: u64,
    /// How many each party has raised it by.
    pub arrivals: BTreeMap<Party, u64>,
}

/// By address. A cell is known from the first request that raises it.
#[derive(Default)]
pub struct Cells(BTreeMap<u64, Cell>);

fn starts_within(bytes: &Bytes) -> Bytes {
    bytes.start.saturating_sub(CELL_BYTES - 1)..bytes.end
}

impl Cells {
    pub fn get(&self, address: u64) -> Option<&Cell> {
        self.0.get(&address)
    }

    /// `flight` will raise a counter.
    pub fn expect(&mut self, address: u64, flight: &Rc<Flight>) {
        self.0.entry(address).or_default().underway.insert(flight.request.key, flight.clone());
    }

    /// `flight` will raise a signal. Gives the signal before it, if one is an Inc and the other an Add.
    pub fn expect_signal(&mut self, address: u64, flight: &Rc<Flight>) -> Option<Rc<Flight>> {
        self.expect(address, flight);
        let is_inc = |it: &Flight| it.request.signal.is_some_and(|signal| signal.addend.is_none());
        self.0
            .get_mut(&address)?
            .last_signal
            .replace(flight.clone())
            .filter(|it| is_inc(it) != is_inc(flight))
    }

    pub fn raise(&mut self, address: u64, by: Key, addend: u64) {
        if let Some(cell) = self.0.get_mut(&address) {
            cell.underway.remove(&by);
            cell.value = cell.value.wrapping_add(addend);
            *cell.arrivals.entry(by.0).or_default() += 1;
        }
    }

    /// Resets the cells in `bytes`, and gives each that a request has yet to raise, with that request.
    pub fn reset(&mut self, bytes: &Bytes) -> Vec<(u64, Rc<Flight>)> {
        let mut racing = Vec::new();
        for (&address, cell) in self.0.range_mut(starts_within(bytes)) {
            *cell = Cell { underway: std::mem::take(&mut cell.underway), ..Cell::default() };
            racing.extend(cell.underway.values().next().map(|flight| (address, flight.clone())));
        }
        racing
    }

    pub fn forget(&mut self, bytes: &Bytes) {
        self.0.extract_if(starts_within(bytes), |_, _| true).for_each(drop);
    }
}
