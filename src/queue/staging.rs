//! Host memory through which bytes pass between cards without peer access.

use std::sync::Arc;

use crate::base::error::Result;
use crate::event::{EventRef, Gate};
use crate::usm::{Block, Heap, Kind};

/// Large enough that a step's copy outlasts its hand-over between the cards.
pub const STAGING_BYTES: usize = 4 << 20;
/// The commands behind each gate have their own staging buffer, for this many gates at a time.
const MOST_STAGING_BUFFERS: usize = 16;

pub struct Staging {
    pub memory: Block,
    /// The event of the latest step that uses it, and the gate that keeps that step apart.
    pub latest: Option<EventRef>,
    gate: Option<Gate>,
}

impl Staging {
    /// A staging buffer whose steps so far wait for no gate but this one.
    pub fn choose<'a>(
        all: &'a mut Vec<Self>,
        heap: &Arc<Heap>,
        gate: Option<Gate>,
    ) -> Result<&'a mut Self> {
        // A failed query is left for the command's own driver calls to report.
        let is_idle =
            |it: &Self| it.latest.as_ref().is_none_or(|it| it.is_complete().unwrap_or(true));
        let same = all.iter().position(|it| it.gate == gate);
        let index = match same.or_else(|| all.iter().position(is_idle)) {
            Some(index) => index,
            None if all.len() < MOST_STAGING_BUFFERS || gate.is_none() => {
                let memory = Block::new(heap, Kind::Host, STAGING_BYTES)?;
                all.push(Self { memory, latest: None, gate });
                all.len() - 1
            }
            None => all.iter().rposition(|it| it.gate.is_some()).unwrap_or(0),
        };
        all[index].gate = gate;
        Ok(&mut all[index])
    }
}
