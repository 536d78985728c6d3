//! What each signal to the launcher does to its job.

use rustix::process::{Signal, getpid, kill_process};

use super::ending::Ending;
use super::state::SIGNALLED;
use super::{Launcher, Phase};
use crate::wire::ToAgent;
use crate::wording::signal_name;

/// Blocking SIGTTIN turns reading the terminal from the background into the end of input.
pub(super) const CAUGHT: [Signal; 8] = [
    Signal::INT,
    Signal::TERM,
    Signal::HUP,
    Signal::QUIT,
    Signal::USR1,
    Signal::USR2,
    Signal::TSTP,
    Signal::TTIN,
];

impl Launcher<'_> {
    pub(super) fn handle_signal(&mut self, signal: Signal) {
        match signal {
            Signal::QUIT => self.state.show_calls(),
            Signal::USR1 => {
                self.tell_everyone(ToAgent::SignalHandlers(signal.as_raw()));
                self.state.show_calls();
            }
            Signal::INT if self.is_debugging() => self.agents.tell_all(&ToAgent::Interrupt),
            Signal::USR2 => self.tell_everyone(ToAgent::Signal(signal.as_raw())),
            Signal::TTIN => {}
            Signal::TSTP => {
                self.tell_everyone(ToAgent::Suspend);
                // This returns when the shell continues the launcher.
                let _ = kill_process(getpid(), Signal::STOP);
                self.tell_everyone(ToAgent::Resume);
            }
            // Asked again, the launcher waits for nobody.
            _ if self.phase == Phase::Stopping && signal == Signal::INT => {
                self.kin.hang_up();
                self.agents.hang_up();
            }
            _ if self.phase == Phase::Stopping => {}
            _ => {
                let message =
                    format!("ripstop: ending the job on {}", signal_name(signal.as_raw()));
                self.state.interrupt(SIGNALLED + signal.as_raw() as u8, message);
                let ending =
                    if signal == Signal::INT { Ending::Interrupt } else { Ending::Request };
                self.stop(Some(signal), ending);
            }
        }
    }

    fn is_debugging(&self) -> bool {
        self.phase == Phase::Running
            && self.launch.debugged_rank.is_some_and(|rank| !self.state.has_ended(rank))
    }
}
