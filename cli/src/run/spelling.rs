//! Rewrites the traditional `mpiexec` command line into ones that clap can parse.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;

use clap::{Arg, Command, CommandFactory};

use super::options::Args;

/// Cuts `words` at each `:` into one command line for each program. In each, long options have two
/// dashes, and `--` stands before the program so that its arguments are left alone.
pub(super) fn split(mut words: &[OsString]) -> Vec<Vec<OsString>> {
    let mut definition = Args::command();
    definition.build();
    let mut parts = Vec::new();
    loop {
        let mut part = take_options(&mut words, &definition);
        let (mut command, mut next) = (words, None);
        if words.first().is_some_and(|word| word == "--") {
            command = &words[1..];
        } else if let Some(colon) = words.iter().position(|word| word == ":") {
            (command, next) = (&words[..colon], Some(&words[colon + 1..]));
        }
        if !command.is_empty() {
            part.push("--".into());
            part.extend_from_slice(command);
        }
        parts.push(part);
        let Some(next) = next else { return parts };
        words = next;
    }
}

fn take_options(words: &mut &[OsString], definition: &Command) -> Vec<OsString> {
    let mut options = Vec::new();
    while let Some(word) = words.first().filter(|word| is_option(word)) {
        *words = &words[1..];
        let text = word.to_string_lossy();
        let (name, attached) =
            text.split_once('=').map_or((&*text, false), |(name, _)| (name, true));
        let name = name.trim_start_matches('-');
        let is_short = name.len() == 1
            || name.strip_prefix(['n', 'N', 'c']).is_some_and(|count| count.parse::<u64>().is_ok());
        let mut option = OsString::from(if is_short || text.starts_with("--") { "" } else { "-" });
        option.push(word);
        options.push(option);

        let known = definition.get_arguments().find(|option| is_called(option, name));
        let wanted = known
            .and_then(Arg::get_num_args)
            .filter(|_| !attached)
            .map_or(0, |values| values.min_values());
        let (values, rest) = words.split_at(wanted.min(words.len()));
        options.extend_from_slice(values);
        *words = rest;
        // MPICH takes a variable's name and value as two words.
        if let ("genv" | "env", [variable]) = (name, values)
            && !variable.as_bytes().contains(&b'=')
            && let Some((setting, value)) = options.last_mut().zip(words.split_off_first())
        {
            setting.extend(["=".as_ref(), value.as_os_str()]);
        }
    }
    options
}

fn is_option(word: &OsString) -> bool {
    word.as_bytes().starts_with(b"-") && word != "-" && word != "--"
}

fn is_called(option: &Arg, name: &str) -> bool {
    let mut longs =
        option.get_long().into_iter().chain(option.get_all_aliases().unwrap_or_default());
    let mut shorts =
        option.get_short().into_iter().chain(option.get_all_short_aliases().unwrap_or_default());
    longs.any(|long| long == name) || shorts.any(|short| name.chars().eq([short]))
}
