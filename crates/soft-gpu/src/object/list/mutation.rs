//! The launches of a mutable list. An update changes a draft, and closing the list records it anew.

use std::sync::Arc;

use ur_l0_sys::ze::*;

use super::{Events, List, State};
use crate::compiler::GroupCounts;
use crate::config::settings;
use crate::engine::{self, Command, Work};
use crate::error::{Result, error};
use crate::handle::Object;
use crate::object::event::Event;
use crate::object::kernel::{self, Kernel};
use crate::report::{breach, refusal};

const KERNEL: u32 = ZE_MUTABLE_COMMAND_EXP_FLAG_KERNEL_INSTRUCTION;

/// What an id stands for. Ids count from 1.
pub struct Mutable {
    flags: ze_mutable_command_exp_flags_t,
    kernels: Vec<Arc<Kernel>>,
    /// The next command has yet to be appended.
    is_pending: bool,
    draft: Option<Draft>,
}

pub struct Draft {
    pub kernel: Arc<Kernel>,
    pub settings: kernel::State,
    /// `None` after a change of kernel.
    pub counts: Option<GroupCounts>,
    pub has_group_size: bool,
    events: Events,
    /// Its place among the recorded commands.
    index: usize,
    /// The kinds of change since the list was last closed.
    changed: ze_mutable_command_exp_flags_t,
}

impl List {
    pub fn next_id(&self, flags: u32, kernels: Vec<Arc<Kernel>>) -> Result<u64> {
        let able = settings().gpu.mutable_commands;
        let flags = if flags == 0 { able & !KERNEL } else { flags };
        if !self.is_mutable {
            return Err(refusal!(ERROR_INVALID_ARGUMENT, "{} is not mutable", self.label()));
        }
        if flags & KERNEL != 0 && kernels.is_empty() {
            return Err(error!(ERROR_INVALID_ARGUMENT, "a kernel that may change needs a group"));
        }
        let mut state = self.lock();
        if state.closed {
            return Err(refusal!(ERROR_INVALID_ARGUMENT, "{} is closed", self.label()));
        }
        state.mutables.push(Mutable {
            flags: flags & able,
            kernels,
            is_pending: true,
            draft: None,
        });
        Ok(state.mutables.len() as u64)
    }

    /// Called for a launch that is about to be appended.
    pub fn note_launch(&self, kernel: &Arc<Kernel>, settings: &kernel::State, counts: GroupCounts) {
        if !self.is_mutable {
            return;
        }
        if let Some(next) = self.lock().mutables.last_mut().filter(|last| last.is_pending) {
            let (kernel, settings, counts) = (kernel.clone(), settings.clone(), Some(counts));
            let (events, index, changed) = Default::default();
            next.draft = Some(Draft {
                kernel,
                settings,
                counts,
                has_group_size: true,
                events,
                index,
                changed,
            });
        }
    }

    /// Changes the one kind of thing that `flag` names.
    pub fn mutate(&self, id: u64, flag: u32, change: impl FnOnce(&mut Draft) -> Result) -> Result {
        self.mutate_among(id, flag, |draft, _| change(draft))
    }

    fn mutate_among(
        &self,
        id: u64,
        flag: u32,
        change: impl FnOnce(&mut Draft, &[Arc<Kernel>]) -> Result,
    ) -> Result {
        if engine::is_using(self.id()) {
            breach!("{} is updated while it is running", self.label());
        }
        let state = &mut *self.lock();
        let Some(mutable) = state.mutables.get_mut((id as usize).wrapping_sub(1)) else {
            return Err(refusal!(ERROR_INVALID_ARGUMENT, "{} has no command {id}", self.label()));
        };
        let is_allowed = mutable.flags & flag != 0 && !mutable.is_pending;
        let Some(draft) = mutable.draft.as_mut().filter(|_| is_allowed) else {
            return Err(error!(
                ERROR_INVALID_ARGUMENT,
                "command {id} is no launch that may change so"
            ));
        };
        change(draft, &mutable.kernels)?;
        draft.changed |= flag;
        state.closed = false;
        Ok(())
    }

    pub fn set_kernel(&self, id: u64, kernel: Arc<Kernel>) -> Result {
        // Before the list's lock, as in a launch.
        let blank = kernel.blank_state();
        self.mutate_among(id, KERNEL, |draft, group| {
            if !group.iter().any(|member| member.id() == kernel.id()) {
                let label = kernel.label();
                return Err(refusal!(
                    ERROR_INVALID_ARGUMENT,
                    "{label} is not in the group of command {id}"
                ));
            }
            if kernel.id() != draft.kernel.id() {
                draft.settings = blank;
                (draft.kernel, draft.counts, draft.has_group_size) = (kernel, None, false);
            }
            Ok(())
        })
    }

    pub fn set_signal(&self, id: u64, signal: Option<Arc<Event>>) -> Result {
        self.mutate(id, ZE_MUTABLE_COMMAND_EXP_FLAG_SIGNAL_EVENT, |draft| {
            let (Some(old), Some(new)) = (&mut draft.events.signal, signal) else {
                return Err(error!(ERROR_INVALID_ARGUMENT, "a signal can't be added or removed"));
            };
            replace_event(old, new)
        })
    }

    pub fn set_waits(&self, id: u64, waits: Vec<Arc<Event>>) -> Result {
        self.mutate(id, ZE_MUTABLE_COMMAND_EXP_FLAG_WAIT_EVENTS, |draft| {
            if waits.len() > draft.events.waits.len() {
                return Err(error!(ERROR_INVALID_ARGUMENT, "a wait list can't grow"));
            }
            draft
                .events
                .waits
                .iter_mut()
                .zip(waits)
                .try_for_each(|(old, new)| replace_event(old, new))
        })
    }

    /// Puts each changed draft in the place of its command.
    pub(super) fn record_drafts(&self, state: &mut State) -> Result {
        let drafts = state.mutables.iter_mut().filter_map(|mutable| mutable.draft.as_mut());
        for draft in drafts.filter(|draft| draft.changed != 0) {
            let Some(counts) = draft.counts.filter(|_| draft.has_group_size) else {
                let label = draft.kernel.label();
                return Err(refusal!(
                    ERROR_INVALID_ARGUMENT,
                    "the new {label} lacks its group size or count"
                ));
            };
            let command = draft.kernel.command(&draft.settings, self, counts)?;
            let mut command = self.with_events(command, &draft.events)?;
            let old = &state.recorded[draft.index].0;
            // A counter-based event may stand for another command by now.
            if draft.changed & ZE_MUTABLE_COMMAND_EXP_FLAG_WAIT_EVENTS == 0 {
                command.waits = old.waits.clone();
            }
            if draft.changed & ZE_MUTABLE_COMMAND_EXP_FLAG_SIGNAL_EVENT == 0 {
                command.signal = old.signal.clone();
            } else if let Some((event, flag)) =
                draft.events.signal.as_ref().zip(command.signal.as_ref())
            {
                flag.mark_recorded(&state.recording);
                event.arm(flag);
            }
            state.recorded[draft.index] = (Arc::new(command), draft.events.signal.clone());
            draft.changed = 0;
        }
        Ok(())
    }
}

impl State {
    /// Gives the latest id to the command that is about to be recorded, whatever its kind.
    pub(super) fn claim_id(&mut self, command: &Command, events: &Events) {
        let Some(mutable) = self.mutables.last_mut().filter(|last| last.is_pending) else { return };
        mutable.is_pending = false;
        mutable.draft.take_if(|_| !matches!(command.work, Work::Launch(_)));
        if let Some(draft) = &mut mutable.draft {
            draft.events = Events { signal: events.signal.clone(), waits: events.waits.clone() };
            draft.index = self.recorded.len();
        }
    }
}

/// Hardware patches an address into commands that were chosen for one kind of event.
fn replace_event(old: &mut Arc<Event>, new: Arc<Event>) -> Result {
    if old.is_counter_based() != new.is_counter_based() {
        return Err(refusal!(
            ERROR_INVALID_ARGUMENT,
            "{} replaces an event of another kind",
            new.label()
        ));
    }
    *old = new;
    Ok(())
}
