//! What a fetch brings, while it is still in librdkafka's buffers.

use std::cell::Cell;
use std::ffi::CStr;
use std::ptr;

use pillion_sdk::packed::Records;
use rdkafka::bindings::{self as sys, rd_kafka_message_t as Message};
use rdkafka::error::RDKafkaErrorCode;
use rdkafka::types::RDKafkaRespErr as Code;

use super::{bytes, text};
use crate::offsets::start::Finding;
use crate::record::{Position, Stamp};

pub enum Fetched<'a> {
    Records(Run<'a>),
    /// Nothing is left to read below this offset.
    End(Position),
    /// librdkafka steps over what it cannot decode, so nothing that follows this may be used.
    Failed {
        code: RDKafkaErrorCode,
        cause: String,
        finding: Option<Finding>,
    },
}

/// Consecutive records of one partition.
pub struct Run<'a> {
    pub(super) messages: &'a [&'a Message],
    /// Counts the bytes of headers, which are known only once they are copied.
    pub(super) header_bytes: &'a Cell<usize>,
}

impl Run<'_> {
    pub fn len(&self) -> usize {
        self.messages.len()
    }

    /// The bytes of a record's key and value.
    #[inline]
    pub fn size(&self, index: usize) -> usize {
        self.messages[index].key_len + self.messages[index].len
    }

    #[inline]
    pub fn stamp(&self, index: usize) -> Stamp {
        let message = self.messages[index];
        // SAFETY: the message is valid, and the timestamp's type may be left out.
        let (timestamp, epoch) = unsafe {
            (sys::rd_kafka_message_timestamp(message, ptr::null_mut()), sys::rd_kafka_message_leader_epoch(message))
        };
        Stamp { offset: message.offset, timestamp, epoch: (epoch >= 0).then_some(epoch) }
    }

    #[inline]
    pub fn copy(&self, index: usize, into: &mut Records) {
        let message = self.messages[index];
        // SAFETY: the message is valid, so its key, value and headers are too, and they are copied at once.
        unsafe {
            into.push(bytes(message.key, message.key_len), bytes(message.payload, message.len));
            if surely_has_no_headers(message) {
                return;
            }
            let (mut headers, before) = (ptr::null_mut(), into.size());
            if sys::rd_kafka_message_headers(message, &mut headers) != Code::RD_KAFKA_RESP_ERR_NO_ERROR {
                return;
            }
            for header in 0..sys::rd_kafka_header_cnt(headers) {
                let (mut name, mut value, mut length) = (ptr::null(), ptr::null(), 0);
                sys::rd_kafka_header_get_all(headers, header, &mut name, &mut value, &mut length);
                into.push_header(CStr::from_ptr(name).to_bytes(), bytes(value, length));
            }
            self.header_bytes.update(|counted| counted + into.size() - before);
        }
    }
}

/// Asking librdkafka costs an allocation of a kilobyte for each record, even where the answer is none.
#[inline]
fn surely_has_no_headers(message: &Message) -> bool {
    // SAFETY: only records of format 2 have a leader epoch. librdkafka leaves their value in the buffer
    // that it arrived in, and the format, which the broker enforces, has the count of headers follow it.
    unsafe {
        message.len > 0
            && sys::rd_kafka_message_leader_epoch(message) >= 0
            && message.payload.cast::<u8>().add(message.len).read() == 0
    }
}

pub(super) fn failure(message: &Message) -> Fetched<'static> {
    // SAFETY: the message is valid, and both calls return C strings.
    let (cause, truncation) = unsafe {
        (
            text(sys::rd_kafka_message_errstr(message)),
            text(sys::rd_kafka_err2str(Code::RD_KAFKA_RESP_ERR__LOG_TRUNCATION)),
        )
    };
    // Truncation has the same code as an offset out of range. Only the text tells them apart, and says where it is.
    let diverged = cause.split_once("broker end offset is ").and_then(|(_, rest)| rest.split(' ').next()?.parse().ok());
    let finding = cause.contains(&truncation).then_some(Finding::Truncated(diverged.filter(|&offset| offset >= 0)));
    Fetched::Failed { code: message.err.into(), cause, finding }
}
