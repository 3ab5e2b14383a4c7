package model

// Usage is what a user has had of the cluster.
type Usage struct {
	// Jobs is how many were submitted.
	Jobs int64
	// These are sums over attempts, in microseconds.
	SlotUS, CPUUS, GPUUS int64
}

// Plus returns the sum of two usages.
func (u Usage) Plus(v Usage) Usage {
	return Usage{u.Jobs + v.Jobs, u.SlotUS + v.SlotUS, u.CPUUS + v.CPUUS, u.GPUUS + v.GPUUS}
}

// For returns the usage of holding an amount for so many microseconds.
func (a Amount) For(us int64) Usage {
	return Usage{SlotUS: int64(a.Slots) * us, GPUUS: int64(a.GPUs) * us}
}
