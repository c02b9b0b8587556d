"""Drives a sidecar that has consumed offsets 0 to 9. Arguments: its address and its topic."""

import sys

import grpc
from pillion.v1 import offsets_pb2 as api
from pillion.v1.offsets_pb2_grpc import OffsetServiceStub

sidecar = OffsetServiceStub(grpc.insecure_channel(sys.argv[1], [("grpc.enable_http_proxy", 0)]))
topics = [api.TopicPartitions(topic=sys.argv[2])]

sidecar.PausePartitions(api.PausePartitionsRequest(topics=topics))
sidecar.ResetOffsets(api.ResetOffsetsRequest(topics=topics, to_offset=7, execute=True))
sidecar.ResetOffsets(api.ResetOffsetsRequest(topics=topics, to=api.LANDMARK_EARLIEST, execute=True))
(undone,) = sidecar.UndoReset(api.UndoResetRequest(execute=True)).change.partitions
assert (undone.old_offset, undone.new_offset, undone.outcome) == (0, 7, api.OUTCOME_APPLIED), undone

(listed,) = next(sidecar.WatchOffsets(api.WatchOffsetsRequest())).partitions
assert (listed.offset, listed.lag, listed.state) == (7, 3, api.PARTITION_STATE_PAUSED), listed

try:
    sidecar.SkipRecords(api.SkipRecordsRequest(all_topics=True))
    raise AssertionError("nothing is halted")
except grpc.RpcError as error:
    assert error.code() == grpc.StatusCode.FAILED_PRECONDITION, error

sidecar.ResumePartitions(api.ResumePartitionsRequest())
