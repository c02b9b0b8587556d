//! Offsets as CSV, in the form of `kafka-consumer-groups.sh`: `[group,]topic,partition,offset`.

use std::collections::BTreeMap;

use csv::{ReaderBuilder, StringRecord, Trim};

use crate::admin::wire::{Change, TopicPartitionOffset};

/// What a header row may call each column, in the stock order.
const NAMES: [&[&str]; 4] = [
    &["group", "groupid", "consumergroup"],
    &["topic", "topicname"],
    &["partition", "partitionid"],
    &["offset", "newoffset", "currentoffset"],
];

#[derive(Debug, PartialEq)]
pub struct Row {
    pub line: u64,
    pub entry: TopicPartitionOffset,
}

/// Which field of a row holds what.
struct Columns {
    group: Option<usize>,
    topic: usize,
    partition: usize,
    offset: usize,
    count: usize,
}

/// A topic's name holds nothing that needs quoting.
pub fn write(change: &Change) -> String {
    let rows = change.partitions.iter();
    rows.filter_map(|step| Some(format!("{},{},{}\n", step.topic, step.partition, step.new_offset?))).collect()
}

/// The group, if the caller or the file names one, and its offsets. Any fault fails the whole file.
pub fn read(text: &str, group: Option<&str>, last_processed: bool) -> Result<(Option<String>, Vec<Row>), String> {
    // The last one of the first row: it comes before a number or a column's name, so it is not inside a group's name.
    let first_row = text.lines().find(|line| line.contains(char::is_alphanumeric)).unwrap_or_default();
    let delimiter = first_row.bytes().rfind(|byte| b",;\t".contains(byte)).unwrap_or(b',');
    let mut reader = ReaderBuilder::new();
    let reader =
        reader.delimiter(delimiter).has_headers(false).flexible(true).trim(Trim::All).from_reader(text.as_bytes());

    let rows: Vec<StringRecord> = reader.into_records().collect::<Result<_, _>>().map_err(|error| error.to_string())?;
    let mut rows = rows.iter().filter(|row| !row.iter().all(str::is_empty)).peekable();
    let located = |row: &StringRecord, problem: String| format!("line {}: {problem}", line_of(row, text));

    let &first = rows.peek().ok_or("it holds no offsets")?;
    let header = Columns::named(first).inspect(|_| _ = rows.next());
    let columns = header.map_or_else(|| Columns::stock(first), Ok).map_err(|problem| located(first, problem))?;
    let mut by_group: BTreeMap<Option<&str>, BTreeMap<(&str, i32), Row>> = BTreeMap::new();
    for row in rows {
        let (key, offset) = columns.read(row, last_processed).map_err(|problem| located(row, problem))?;
        let offsets = by_group.entry(columns.group.map(|column| &row[column]).or(group)).or_default();
        let entry = TopicPartitionOffset { topic: key.0.to_owned(), partition: key.1, offset };
        if offsets.insert(key, Row { line: line_of(row, text), entry }).is_some_and(|it| it.entry.offset != offset) {
            return Err(located(row, format!("partition {} of {:?} has another offset further up", key.1, key.0)));
        }
    }

    let groups: Vec<&str> = by_group.keys().flatten().copied().collect();
    let (group, offsets) = match group {
        _ if by_group.is_empty() => return Err("it holds no offsets".into()),
        None if groups.len() > 1 => return Err(format!("it holds the groups {groups:?}; choose one with --group")),
        None => by_group.pop_first(),
        Some(_) => by_group.remove_entry(&group),
    }
    .ok_or_else(|| format!("it holds nothing for the group {:?}, only for {groups:?}", group.unwrap_or_default()))?;
    Ok((group.map(String::from), offsets.into_values().collect()))
}

/// A row's position is where the last one ended, before any blank lines.
fn line_of(row: &StringRecord, text: &str) -> u64 {
    let position = row.position().expect("it came from a reader");
    let blank = text[position.byte() as usize..].chars().take_while(|it| matches!(it, '\r' | '\n' | '\u{feff}'));
    position.line() + blank.filter(|&it| it == '\n').count() as u64
}

/// Spreadsheets pad rows with empty fields.
fn width(row: &StringRecord) -> usize {
    row.len() - row.iter().rev().take_while(|field| field.is_empty()).count()
}

impl Columns {
    fn named(row: &StringRecord) -> Option<Self> {
        let plain = |name: &str| name.to_lowercase().replace([' ', '-', '_'], "");
        let find = |names: &[&str]| names.iter().find_map(|name| row.iter().position(|field| plain(field) == *name));
        let [group, topic, partition, offset] = NAMES.map(find);
        Some(Self { group, topic: topic?, partition: partition?, offset: offset?, count: width(row) })
    }

    fn stock(row: &StringRecord) -> Result<Self, String> {
        match width(row) {
            count @ 3 => Ok(Self { group: None, topic: 0, partition: 1, offset: 2, count }),
            count @ 4 => Ok(Self { group: Some(0), topic: 1, partition: 2, offset: 3, count }),
            count => Err(format!(
                "expected topic,partition,offset or group,topic,partition,offset, and found {count} fields"
            )),
        }
    }

    fn read<'a>(&self, row: &'a StringRecord, last_processed: bool) -> Result<((&'a str, i32), i64), String> {
        if width(row) > self.count || row.len() < self.count {
            return Err(format!("it has {} fields, and the first row has {}", width(row), self.count));
        }
        let (topic, partition, offset) = (&row[self.topic], &row[self.partition], &row[self.offset]);
        if topic.is_empty() || self.group.is_some_and(|group| row[group].is_empty()) {
            return Err("a name is empty".into());
        }
        let wrong = |what: &str, field: &str| format!("the {what} is {field:?}, not a whole number from 0 up");
        let index = partition.parse().ok().filter(|&index| index >= 0).ok_or_else(|| wrong("partition", partition))?;
        let next = offset.parse::<i64>().ok().and_then(|offset| offset.checked_add(last_processed.into()));
        Ok(((topic, index), next.filter(|&next| next >= 0).ok_or_else(|| wrong("offset", offset))?))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::admin::wire::PartitionChange;
    use crate::seeded::{assert_reached, damage, each_seed, random};

    fn offsets(text: &str, group: Option<&str>, last_processed: bool) -> String {
        match read(text, group, last_processed) {
            Ok((_, rows)) => rows
                .iter()
                .map(|row| &row.entry)
                .map(|row| format!("{}:{}={} ", row.topic, row.partition, row.offset))
                .collect(),
            Err(problem) => problem,
        }
    }

    #[test]
    fn a_file_as_people_save_it_reads_like_a_clean_one() {
        for text in [
            "a,0,5\nb,1,7",
            "a,0,5,\nb,1,7,,",
            "b,1,7\na,0,5\na,0,5\n\n",
            "\u{feff}a,0,5\r\n\r\n,,\r\nb,1,7\r\n",
            "\u{feff}Topic;Partition;Offset\r\n\"a\";0;5\r\nb; 1 ;\"7\"\r\n;;\r\n",
            "\n \noffset\ttopic\tnote\tPartition ID\n5\ta\tx, y\t0\n7\tb\t\t1\n",
            "\"g;1,2\",a,0,5\n\"g;1,2\",b,1,7\n",
            "GROUP,TOPIC,PARTITION,NEW-OFFSET\rg,a,0,5\rg,b,1,7\r",
        ] {
            assert_eq!(offsets(text, None, false), "a:0=5 b:1=7 ", "{text:?}");
        }
    }

    #[test]
    fn a_fault_names_its_line() {
        for (text, problem) in [
            ("a,0,5\r\n\r\na,1,1.2E+12\r\n", "line 3: the offset is \"1.2E+12\""),
            ("a,0,5\na,1,-1\n", "line 2: the offset is \"-1\""),
            ("a,0,5\na,1,1,000\n", "line 2: it has 4 fields"),
            ("\nSaved offsets\na,0,5\n", "line 2: expected topic,partition,offset"),
            ("name,number,place\na,0,5\n", "line 1: the partition is \"number\""),
            ("a,0,5\n\n\na,0,6\n", "line 4: partition 0 of \"a\" has another offset"),
            ("topic,partition,offset\n", "it holds no offsets"),
            ("", "it holds no offsets"),
        ] {
            assert!(offsets(text, None, false).starts_with(problem), "{text:?}: {}", offsets(text, None, false));
        }
    }

    #[test]
    fn a_file_of_several_groups_needs_one_chosen() {
        let text = "g,a,0,5\nh,a,0,6\n";
        assert_eq!(offsets(text, Some("h"), false), "a:0=6 ");
        assert!(offsets(text, None, false).contains("choose one with --group"));
        assert!(offsets(text, Some("i"), false).contains("nothing for the group \"i\""));
        assert_eq!(read("g,a,0,5", None, false).unwrap().0.as_deref(), Some("g"));
    }

    #[test]
    fn the_last_record_processed_becomes_the_next_to_read() {
        assert_eq!(offsets("a,0,5\na,1,-1", None, true), "a:0=6 a:1=0 ");
    }

    /// An exported file, and the entries in it.
    fn exported(rng: &mut fastrand::Rng) -> (String, Vec<TopicPartitionOffset>) {
        let (mut change, mut entries) = (Change::default(), Vec::new());
        // Some could be taken for a header, or for a number.
        for topic in ["-", "1", "a.b_c", "offset", "topic"].into_iter().skip(rng.usize(..5)).map(String::from) {
            let (partition, offset) = (rng.i32(0..), random::offset(rng));
            entries.push(TopicPartitionOffset { topic: topic.clone(), partition, offset });
            change.partitions.push(PartitionChange {
                topic,
                partition,
                new_offset: Some(offset),
                ..Default::default()
            });
        }
        (write(&change), entries)
    }

    #[test]
    fn any_exported_file_reads_back() {
        each_seed(300, |rng| {
            let (text, entries) = exported(rng);
            let (_, rows) = read(&text, None, false).unwrap();
            assert_eq!(rows, Vec::from_iter((1..).zip(entries).map(|(line, entry)| Row { line, entry })));
        });
    }

    #[test]
    fn a_damaged_file_is_refused_or_gives_each_partition_one_real_offset() {
        let mut accepted = 0;
        each_seed(1500, |rng| {
            let head = rng.choice(["", "\u{feff}", "\u{feff}Topic,Partition,Offset\r\n", "\n\"é\",0,1\r"]).unwrap();
            let intact = format!("{head}{}", exported(rng).0);
            let text = damage::text(rng, &intact);
            let Ok((_, rows)) = read(&text, None, rng.bool()) else { return };
            accepted += 1;
            let entries = Vec::from_iter(rows.iter().map(|row| &row.entry));
            assert!(entries.iter().all(|it| !it.topic.is_empty() && it.partition >= 0 && it.offset >= 0), "{text:?}");
            assert!(entries.is_sorted_by(|a, b| (&a.topic, a.partition) < (&b.topic, b.partition)), "{text:?}");
            assert!(!rows.is_empty() && rows.iter().all(|row| row.line <= text.lines().count() as u64), "{text:?}");
        });
        assert_reached("a damaged file that is read", accepted);
    }
}
