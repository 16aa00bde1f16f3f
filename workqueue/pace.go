package workqueue

import "time"

// pace is how long the writes of a lane take. A usual write that takes far longer than the fastest has spent that time waiting
// at the API server. More writes at once would then only lengthen the wait, for other sources and for every other client.
type pace struct {
	fastest, usual time.Duration
}

// paceMemory is about how many of the latest writes make up the usual time.
const paceMemory = 8

func (p *pace) note(write time.Duration) {
	if p.usual == 0 {
		p.fastest, p.usual = write, write
	}
	p.fastest = min(p.fastest, write)
	p.usual += (write - p.usual) / paceMemory
}

// width is all the workers until a usual write takes three times as long as the fastest, and falls to half of them at six times as long.
// A distant API server makes every write slow, the fastest too, and so keeps them all.
func (p *pace) width(workers int) int {
	if p.usual == 0 {
		return workers
	}
	return min(workers, max((workers+1)/2, int(3*time.Duration(workers)*p.fastest/p.usual)))
}
