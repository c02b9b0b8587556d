//! Tells an operator how to get a halted partition going again.

use super::start::Halt;
use crate::record::Partition;

pub struct Advice {
    /// The stock tool's command, up to the topic.
    command: String,
}

impl Advice {
    pub fn new(brokers: &str, group: &str) -> Self {
        let (brokers, group) = (shell_word(brokers), shell_word(group));
        Self { command: format!("kafka-consumer-groups.sh --bootstrap-server {brokers} --group {group}") }
    }

    pub fn explain(&self, Partition { topic, index }: &Partition, halt: &Halt) -> String {
        let mut text = format!("{}. Nothing was skipped: mend the cause and restart", halt.reason);
        let choices: Vec<String> = halt.resets.iter().map(|(aim, offset)| format!("{offset} to {aim}")).collect();
        if !choices.is_empty() {
            text += &format!(
                ", or stop the group's replicas and run `{} --topic {topic}:{index} --reset-offsets --execute --to-offset N` with N = {}",
                self.command,
                choices.join(", or ")
            );
        }
        text
    }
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
        let halt = Halt { reason: "why".into(), resets: vec![("go back", 1), ("go on", 9)] };
        let text = Advice::new("a:1,b:2", "it's $(here)").explain(&Partition::new("orders", 3), &halt);
        let command =
            r"--bootstrap-server a:1,b:2 --group 'it'\''s $(here)' --topic orders:3 --reset-offsets --execute";
        assert!(text.ends_with(&format!("{command} --to-offset N` with N = 1 to go back, or 9 to go on")), "{text}");
    }
}
