format: jb-book
root: notebooks/index
parts:
  - caption: Start here
    chapters:
      - file: notebooks/tables
        title: "Tables 3 to 6: ours and the paper's"
      - file: notebooks/tutorial
        title: "Tutorial: teach a model to doubt"
      - file: book/glossary
  - caption: The paper, run again
    chapters:
      - file: book/introduction
      - file: notebooks/perturbations
        title: "Tables 1, 2: the perturbations"
      - file: book/method
        sections:
          - file: notebooks/training
            title: The training curves
          - file: notebooks/lambda_search
            title: The lambda search
      - file: notebooks/human_evaluation
        title: "Table 4: people"
      - file: notebooks/cross_perturbation
        title: "Tables 3, 4: seen and unseen damage"
      - file: notebooks/other_domains
        title: "Table 5: other domains"
      - file: notebooks/spacing
        title: "The fall on NQ: white space"
      - file: notebooks/adversarial
        title: "Table 6: distracting sentences"
      - file: notebooks/seed_noise
        sections:
          - file: notebooks/learning_curve
      - file: book/related_work
      - file: book/conclusion
  - caption: Beyond the paper
    chapters:
      - file: notebooks/natural_doubt
      - file: notebooks/written_answers
        sections:
          - file: notebooks/taught_writer
            title: Teaching one to doubt
      - file: notebooks/selective_prediction
      - file: notebooks/causal_effect
        title: "Equation 6: the causal effect"
      - file: notebooks/kept_answer
  - caption: Check our work
    chapters:
      - file: book/claims
      - file: book/protocol
        title: Our plans
      - file: book/differences
      - file: notebooks/provenance
        title: Provenance
      - file: book/references
  - caption: Guide
    chapters:
      - file: book/guide/rerunning
        sections:
          - file: book/guide/settings
          - file: book/guide/colab
          - file: notebooks/run_study
          - file: book/guide/cluster
      - file: book/guide/own
        sections:
          - file: notebooks/audit
            title: Audit a model
          - file: book/guide/any_model
          - file: book/guide/data
      - file: book/guide/extending
        sections:
          - file: book/guide/natural
      - file: book/guide/human
      - file: book/guide/performance
      - file: book/guide/api
        sections:
          - file: book/guide/records
