"""A bounded input on an engine, spread over all the workers.

    read        files and row groups → pieces, each sorted by time           any worker
    stretches   a group's time is cut into stretches of equal size           from samples of the times
                a stretch's rows are put in order, and become ticks          any worker
    numbering   ticks are counted, and new streams get their transforms      from the ticks' times
                a stretch's ticks become segments                            any worker
    folding     segments → CCRs                                              any worker
                the model takes the CCRs in order                            one worker for each group

Between steps the values wait in `scratch`, and Beam passes on only where they are. A runner's shuffle has no order,
so a step that needs one would otherwise have to hold all of its input.

The graph is one line, and what a step has no use for passes through it. Wherever branches part and meet again, Flink
spills each to disk through buffers of its own, and with its default memory it soon has none left.
"""
