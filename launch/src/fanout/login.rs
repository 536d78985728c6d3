//! Running an agent through a remote shell.

use std::ffi::OsString;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::process::{Command, Stdio};
use std::{env, io};

use rustix::io::ioctl_fionbio;
use rustix::process::Pid;

use crate::error::{Attempt, Error};
use crate::linux::ChildSetup;

/// The first argument with which the launcher runs its own executable on a remote host. The
/// executable answers it by calling [`serve_as_agent`](crate::serve_as_agent).
pub const AGENT_FLAG: &str = "--ripstop-agent";

/// Runs the agent through the remote shell, and returns that shell with its standard error.
///
/// Only the executable's path passes through the far side's shell. Programs, arguments and
/// variables follow over the connection, where no byte has a special meaning.
pub(super) fn log_in(
    host: &str,
    remote_shell: &[OsString],
    socket: OwnedFd,
) -> Result<(Pid, OwnedFd), Error> {
    let (shell, options) = remote_shell
        .split_first()
        .ok_or_else(|| Error::Request("the remote shell's command is empty".into()))?;
    let executable = env::current_exe().to("find this executable")?;
    let quoted = shlex::bytes::try_quote(executable.as_os_str().as_bytes())
        .map_err(io::Error::other)
        .to("quote this executable's path")?;
    let mut command = Command::new(shell);
    command
        .args(options)
        .arg(host)
        .arg(OsString::from_vec([b"exec ", &*quoted, b" ", AGENT_FLAG.as_bytes()].concat()));
    // Away from the terminal it cannot ask for a password, and Ctrl-C reaches the launcher alone.
    ChildSetup { own_session: true, ..ChildSetup::default() }.apply_to(&mut command);
    let start = || -> io::Result<_> {
        let (shell_stderr, their_stderr) = io::pipe()?;
        ioctl_fionbio(&shell_stderr, true)?;
        let child = command
            .stdin(Stdio::from(socket.try_clone()?))
            .stdout(Stdio::from(socket))
            .stderr(their_stderr)
            .spawn()?;
        Ok((Pid::from_child(&child), shell_stderr.into()))
    };
    start().to(format!(
        "run the remote shell {} to reach {host} (--rsh chooses another)",
        shell.display()
    ))
}
