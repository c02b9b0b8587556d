//! Tells an operator how to get a halted partition going again.

use super::start::Halt;
use crate::record::Partition;

pub fn explain(group: &str, Partition { topic, index }: &Partition, halt: &Halt) -> String {
    let scope = format!("--group {} --topic {topic}:{index}", shell_word(group));
    let choices: Vec<String> = halt.resets.iter().map(|(aim, offset)| format!("{offset} to {aim}")).collect();
    let advice = if !choices.is_empty() {
        format!("run `pillion offsets reset {scope} --execute --to-offset N` with N = {}", choices.join(", or "))
    } else if halt.record.is_some() {
        format!("mend the cause and restart, or step over the record with `pillion offsets skip {scope}`")
    } else {
        format!("mend the cause and run `pillion resume {scope}`")
    };
    format!("{}. Nothing was skipped: {advice}", halt.reason)
}

fn shell_word(text: &str) -> String {
    let plain = text.chars().all(|character| character.is_ascii_alphanumeric() || "._-:,/".contains(character));
    if plain { text.to_owned() } else { format!("'{}'", text.replace('\'', r"'\''")) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_command_can_be_pasted_whatever_the_group_is_called() {
        let halt = Halt::new("why", vec![("go back", 1), ("go on", 9)]);
        let text = explain("it's $(here)", &Partition::new("orders", 3), &halt);
        let command = r"pillion offsets reset --group 'it'\''s $(here)' --topic orders:3 --execute";
        assert!(text.ends_with(&format!("{command} --to-offset N` with N = 1 to go back, or 9 to go on")), "{text}");
    }
}
