package command

import (
	"fmt"

	"github.com/drover/drover/fsm/model"
)

// ParseHost splits the host name of --near into its text and its placeholders.
func ParseHost(spec *model.JobSpec, host string) ([]*model.Piece, error) {
	names, err := newColumns(spec.Columns)
	if err != nil {
		return nil, err
	}
	t, err := parseTemplate(host, spec.IsSweep(), names)
	if err != nil {
		return nil, err
	}
	var pieces []*model.Piece
	for i, text := range t.text {
		if stray := braces().FindString(text); stray != "" {
			return nil, fmt.Errorf("%.60q stands for nothing in this job: {} needs --array, --each-line or --csv, and a column needs --csv", stray)
		} else if text != "" {
			pieces = append(pieces, &model.Piece{Kind: &model.Piece_Text{Text: []byte(text)}})
		}
		if i < len(t.holes) {
			pieces = append(pieces, t.holes[i].piece(len(spec.Ranges) > 0))
		}
	}
	return pieces, nil
}

func (p placeholder) piece(itemIsNumber bool) *model.Piece {
	switch {
	case p.source == theNumber, p.source == theItem && itemIsNumber:
		return &model.Piece{Kind: &model.Piece_Number{Number: true}}
	case p.source == theItem:
		return &model.Piece{Kind: &model.Piece_Item{Item: true}}
	default:
		return &model.Piece{Kind: &model.Piece_Column{Column: uint32(p.source)}}
	}
}
