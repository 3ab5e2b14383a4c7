package apiserver

import (
	"context"
	"maps"
	"slices"
	"time"

	"connectrpc.com/connect/v2"

	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/api"
)

type usageService struct{ *Server }

func (s usageService) GetUsage(ctx context.Context, req *api.GetUsageRequest) (*api.GetUsageResponse, error) {
	since := time.UnixMilli(req.SinceMs)
	if time.Until(since) > time.Minute { // less than that is put down to the caller's clock
		return nil, connect.Errorf(connect.CodeInvalidArgument, "usage cannot be counted from %s, which is in the future; give a time that has passed, such as --since 7d", utc(req.SinceMs))
	}
	sums, from, err := s.Leader.Usage(ctx, since)
	if err != nil {
		return nil, err
	} else if err := s.requireFormat(2); err != nil { // format 1 records no usage
		return nil, err
	}
	res := &api.GetUsageResponse{SinceMs: from.UnixMilli()}
	for _, user := range slices.Sorted(maps.Keys(sums)) {
		if used := sums[user]; used != (model.Usage{}) && (req.User == "" || req.User == user) {
			res.Users = append(res.Users, &api.UserUsage{
				User: user, Jobs: used.Jobs, SlotSeconds: float64(used.SlotUS) / 1e6, CpuSeconds: float64(used.CPUUS) / 1e6, GpuSeconds: float64(used.GPUUS) / 1e6,
			})
		}
	}
	return res, nil
}
